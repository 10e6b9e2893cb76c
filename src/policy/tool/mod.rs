//! Tools as data: their privileges, arguments and fallbacks. No tool's name is special in code.

mod argument;
mod call;
mod change;
mod checked;
mod config;
mod declared;
mod definition;
mod file;
mod fit;
mod flaws;
mod lowering;
mod offered;
mod privilege;
mod schema;

use self::lowering::Lowering;
use self::schema::InputSchema;

pub use argument::{Argument, Format, Role, ValueType};
pub use call::{Arguments, Call, device_form, patch_form};
pub use change::Change;
pub use checked::{CheckedCall, fits_within};
pub use config::ToolConfig;
pub use definition::Tool;
pub use file::is_tool_file;
pub use flaws::{Flaw, FlawKind};
pub use privilege::Privilege;

/// Stands for the name of a tool where that is kept only as erasable text.
pub const UNPRINTABLE: &str = "(unprintable)";
