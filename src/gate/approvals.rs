//! Keeping up with the approvals file.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::ledger::proof::Hash;
use crate::policy::approval::{Approvals, Mapping};
use crate::policy::tool::ToolConfig;
use crate::support::error::{AtPath, Error, Result};
use crate::support::input;
use crate::support::observer::warn;

/// Within this time of a write, another could leave the file with the same stamp.
const STAMP_GRAIN: Duration = Duration::from_secs(2);
/// `check` lists more.
const BAD_ROWS_SHOWN: usize = 20;

/// The approvals file as it is now. It is read again only when it may have changed.
pub struct ApprovalsFile {
    path: PathBuf,
    mapping: Mapping,
    max_age: Option<Duration>,
    /// What the file was like when it was read, once any further write would show.
    settled: Option<Stamp>,
    last: Option<(Hash, Result<Arc<Approvals>>)>,
    /// The tools that rows are held against, for warnings alone.
    tools: Option<Arc<ToolConfig>>,
    /// The version that was last reported on, and its warnings.
    reported: Option<Hash>,
    warnings: HashSet<String>,
}

#[derive(PartialEq)]
struct Stamp {
    len: u64,
    modified: SystemTime,
    /// Moves with any change to the file, even if a copy brings its old time along.
    changed: SystemTime,
}

impl Stamp {
    fn of(file: &Metadata) -> std::io::Result<Self> {
        let modified = file.modified()?;
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            SystemTime::UNIX_EPOCH
                + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
        };
        #[cfg(not(unix))]
        let changed = modified;
        Ok(Self { len: file.len(), modified, changed })
    }
}

impl ApprovalsFile {
    /// A file that cannot be read from the start is a mistake in the set-up, and so an error. So
    /// is one that approves nothing for want of a setting.
    pub fn open(path: PathBuf, mapping: Mapping, max_age: Option<Duration>) -> Result<Self> {
        let mut file = Self {
            path,
            mapping,
            max_age,
            settled: None,
            last: None,
            tools: None,
            reported: None,
            warnings: HashSet::new(),
        };
        let (approvals, _) = file.read()?;
        match &approvals.notes.missing_setting {
            Some(cause) => Err(Error::input(cause).within(file.path.display())),
            None => Ok(file),
        }
    }

    /// Also warns of rows that no call of these tools could match.
    pub fn check_against(&mut self, tools: Arc<ToolConfig>) {
        self.tools = Some(tools);
        self.reported = None;
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The file as it is now, or why it cannot be used.
    pub fn current(&mut self) -> Result<Arc<Approvals>> {
        let (approvals, modified) = self.read()?;
        self.report(&approvals);
        // A time ahead of the clock says as little about freshness as one far behind it.
        let age = modified.elapsed().unwrap_or_else(|ahead| ahead.duration());
        match self.max_age.filter(|most| age > *most).map(|most| most.as_secs()) {
            Some(most) => {
                Err(Error::input(format!("it is stale: not written in the last {most} seconds"))
                    .within(self.path.display()))
            }
            None => Ok(approvals),
        }
    }

    /// Warns of what is new in this version, since an export may be written anew every minute.
    fn report(&mut self, approvals: &Approvals) {
        if self.reported.replace(approvals.sha256) == Some(approvals.sha256) {
            return;
        }
        let mut warnings = approvals.bad_rows.messages(BAD_ROWS_SHOWN);
        warnings.extend(approvals.warnings(self.tools.as_deref()));
        for warning in warnings.iter().filter(|warning| !self.warnings.contains(*warning)) {
            warn(format_args!("{}: {warning}", self.path.display()));
        }
        self.warnings = warnings.into_iter().collect();
    }

    fn read(&mut self) -> Result<(Arc<Approvals>, SystemTime)> {
        let stamp = self.path.metadata().and_then(|file| Stamp::of(&file)).at(&self.path)?;
        let modified = stamp.modified;
        if self.settled.as_ref() != Some(&stamp) {
            let is_settled = stamp.changed.elapsed().is_ok_and(|since| since > STAMP_GRAIN);
            self.settled = None;
            let bytes = input::read_bytes(&self.path)?;
            let hash = Hash::blake3(&bytes);
            if self.last.as_ref().is_none_or(|(last, _)| *last != hash) {
                let parsed = Approvals::parse(bytes, &self.mapping).map(Arc::new);
                self.last = Some((hash, parsed.map_err(|error| error.within(self.path.display()))));
            }
            self.settled = is_settled.then_some(stamp);
        }
        let (_, last) = self.last.as_ref().expect("a file is read before it settles");
        last.clone().map(|approvals| (approvals, modified))
    }
}
