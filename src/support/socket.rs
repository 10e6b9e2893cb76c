//! A Unix socket in a folder. Other systems have none, and there making or reaching one fails.

use std::io;
use std::path::Path;

#[cfg(unix)]
pub use std::os::unix::net::{UnixListener as LocalListener, UnixStream as LocalStream};
// They have the same methods. None is ever made.
#[cfg(not(unix))]
pub use std::net::{TcpListener as LocalListener, TcpStream as LocalStream};

#[cfg(unix)]
pub fn listen(path: &Path) -> io::Result<LocalListener> {
    by_short_path(path, |path| LocalListener::bind(path))
}

#[cfg(unix)]
pub fn connect(path: &Path) -> io::Result<LocalStream> {
    by_short_path(path, |path| LocalStream::connect(path))
}

/// A socket's path can have only about 100 bytes. Linux has a short name for any open folder.
#[cfg(unix)]
fn by_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    use std::os::fd::AsRawFd;

    let is_too_long = std::os::unix::net::SocketAddr::from_pathname(path).is_err();
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if is_too_long && cfg!(target_os = "linux") => {
            let folder = std::fs::File::open(folder)?;
            open(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
        }
        _ => open(path),
    }
}

#[cfg(not(unix))]
pub fn listen(_: &Path) -> io::Result<LocalListener> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(unix))]
pub fn connect(_: &Path) -> io::Result<LocalStream> {
    Err(io::ErrorKind::Unsupported.into())
}
