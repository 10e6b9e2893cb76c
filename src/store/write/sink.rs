//! Where a recorder's events go: to the ledger's own writer, or to a gate that holds the ledger.

use crate::Result;
use crate::ledger::proof::SignedCheckpoint;
use crate::ledger::{Entry, Key, Layout, Reader, Seq, Unit, Writer};
use crate::store::{Redacted, Stored, keys};
use crate::support::task::Pace;

pub type Entries<'a> = Box<dyn Iterator<Item = Result<Entry>> + 'a>;

/// What a job needs of a writer. A method without a comment is as that of [`Writer`].
///
/// The number that an event has in its unit may be provisional. Later events may name it by that
/// number, but before it is shown or looked up it must go through [`Sink::final_number`].
pub trait Sink {
    fn layout(&self) -> &Layout;
    fn reader(&self) -> &Reader;
    fn entries_near(&self, key: Key) -> Entries<'_>;
    fn secret(&self, purpose: &str) -> [u8; 32];
    fn unit(&self) -> Unit;
    fn append(&mut self, unit: &Unit) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    fn tick(&mut self) -> Result<()>;
    fn snapshot(&mut self) -> Result<Reader>;
    fn keep_cosigned(&mut self, cosigned: SignedCheckpoint) -> Result<()>;

    /// Commits, and signs. If a unit has just been appended, the checkpoint ends with it.
    fn sign(&mut self) -> Result<()>;

    /// The number that an appended event has in the ledger.
    fn final_number(&mut self, seq: Seq) -> Result<Seq>;

    /// Tells whoever else records in this ledger that the file of erased strings has changed.
    fn announce_erased_strings(&mut self) -> Result<()>;

    /// Appends a unit with a redaction, and returns once its texts are gone.
    fn append_and_erase(&mut self, redaction: &Unit) -> Result<()>;
}

impl Sink for Writer {
    fn layout(&self) -> &Layout {
        self.layout()
    }

    fn reader(&self) -> &Reader {
        self.reader()
    }

    fn entries_near(&self, key: Key) -> Entries<'_> {
        Box::new(self.entries_near(key))
    }

    fn secret(&self, purpose: &str) -> [u8; 32] {
        self.secret(purpose)
    }

    fn unit(&self) -> Unit {
        self.unit()
    }

    fn append(&mut self, unit: &Unit) -> Result<()> {
        self.append(unit)
    }

    fn commit(&mut self) -> Result<()> {
        self.commit()
    }

    fn tick(&mut self) -> Result<()> {
        self.tick()
    }

    fn snapshot(&mut self) -> Result<Reader> {
        self.snapshot()
    }

    fn keep_cosigned(&mut self, cosigned: SignedCheckpoint) -> Result<()> {
        self.keep_cosigned(cosigned)
    }

    fn sign(&mut self) -> Result<()> {
        self.sign()
    }

    fn final_number(&mut self, seq: Seq) -> Result<Seq> {
        Ok(seq)
    }

    fn announce_erased_strings(&mut self) -> Result<()> {
        Ok(())
    }

    fn append_and_erase(&mut self, redaction: &Unit) -> Result<()> {
        start_redaction(self, redaction, Pace::Foreground)?;
        self.settle().map(drop)
    }
}

/// Records a redaction, and sets about erasing its texts.
pub(super) fn start_redaction(writer: &mut Writer, redaction: &Unit, pace: Pace) -> Result<()> {
    writer.begin_erasing()?;
    writer.append(redaction)?;
    // Otherwise it would go on with a redaction on record that it is not carrying out.
    start_erasing_redacted(writer, pace).inspect_err(|cause| writer.stop_writing(cause))
}

/// Sets about erasing every text that a recorded redaction names.
pub(super) fn start_erasing_redacted(writer: &mut Writer, pace: Pace) -> Result<()> {
    writer.sign()?;
    let redactions = writer.entries_near(keys::REDACTIONS).map(|entry| Stored::decode(entry?));
    let erased = Redacted::read(redactions)?;
    writer.start_erasure(pace, move |seq, slot| erased.covers(seq, slot))
}
