//! Giving a new file the owner and mode of an existing one, so that a command run as root, or with
//! another umask, neither locks a ledger's usual user out nor lets others in.

use std::fs::{File, Metadata};
use std::path::Path;

use crate::Result;

/// The owner, group and mode for a new file or folder. The default leaves them to the system, as
/// does every value outside Unix.
#[derive(Clone, Debug, Default)]
pub struct Ownership {
    model: Option<Metadata>,
    /// The mode is kept to the bit. Otherwise the owner may always read and write.
    is_exact: bool,
}

impl Ownership {
    /// For a file that takes the place of `path`, if there is one.
    pub fn replacing(path: &Path) -> Option<Self> {
        let model = path.metadata().ok().filter(Metadata::is_file)?;
        Some(Self { model: Some(model), is_exact: true })
    }

    /// Like the first of `paths` that exists.
    pub fn like(paths: &[impl AsRef<Path>]) -> Self {
        let model = paths.iter().find_map(|path| path.as_ref().metadata().ok());
        Self { model, is_exact: false }
    }
}

#[cfg(unix)]
impl Ownership {
    /// Keeps others from opening the file in the moment before it gets its mode.
    pub fn restrict(&self, options: &mut std::fs::OpenOptions) {
        if self.model.is_some() {
            std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
        }
    }

    /// Gives it to a file or folder that this process has just made.
    pub fn apply(&self, file: &File, path: &Path) -> Result<()> {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

        use super::error::AtPath;

        let Some(model) = &self.model else { return Ok(()) };
        let made = file.metadata().at(path)?;
        let mode = match made.is_dir() {
            true => model.mode() & 0o3777 | 0o700,
            false if self.is_exact => model.mode() & 0o777,
            false => model.mode() & 0o777 | 0o600,
        };
        // The mode comes first: who may give a file away need not be allowed to change it after.
        if made.mode() & 0o7777 != mode {
            unless_refused(file.set_permissions(PermissionsExt::from_mode(mode))).at(path)?;
        }
        // Only root can give a file away. Others can still choose among their own groups.
        if made.uid() != model.uid() && rustix::process::geteuid().is_root() {
            if !unless_refused(fchown(file, Some(model.uid()), Some(model.gid()))).at(path)? {
                let path = path.display();
                let user = model.uid();
                crate::support::observer::warn(format_args!(
                    "{path} could not be given to user {user}"
                ));
            }
        } else if made.gid() != model.gid() {
            unless_refused(fchown(file, None, Some(model.gid()))).at(path)?;
        }
        Ok(())
    }

    /// As [`Ownership::apply`], by name. The folder may be another user's, so a link that stands
    /// there is left alone: it could lead root to give away any file.
    pub fn apply_to_path(&self, path: &Path) -> Result<()> {
        use std::os::unix::fs::MetadataExt;

        use rustix::fs::{Mode, OFlags, open};

        use super::error::AtPath;

        if self.model.is_none() {
            return Ok(());
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match open(path, flags, Mode::empty()) {
            Err(rustix::io::Errno::LOOP | rustix::io::Errno::NOENT) => return Ok(()),
            opened => File::from(opened.map_err(std::io::Error::from).at(path)?),
        };
        let found = file.metadata().at(path)?;
        if found.is_dir() || found.nlink() == 1 { self.apply(&file, path) } else { Ok(()) }
    }
}

/// Whether it was done. Some file systems have no owners or modes, and must still hold a ledger.
#[cfg(unix)]
fn unless_refused(changed: std::io::Result<()>) -> std::io::Result<bool> {
    use std::io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match changed {
        Err(error) if matches!(error.kind(), PermissionDenied | Unsupported | InvalidInput) => {
            Ok(false)
        }
        changed => changed.map(|()| true),
    }
}

#[cfg(not(unix))]
impl Ownership {
    pub fn restrict(&self, _: &mut std::fs::OpenOptions) {}

    pub fn apply(&self, _: &File, _: &Path) -> Result<()> {
        Ok(())
    }

    pub fn apply_to_path(&self, _: &Path) -> Result<()> {
        Ok(())
    }
}
