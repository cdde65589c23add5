//! Stands between Shipway and its target, so that a test can cut the connection, or answer in the target's place.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Given what a client has just sent, gives an answer in the target's place.
type Intercept = Box<dyn FnMut(&str) -> Option<String> + Send>;

#[derive(Default)]
struct Shared {
    is_cut: bool,
    open: Vec<Arc<UnixStream>>,
    intercept: Option<Intercept>,
}

#[derive(Default)]
pub struct Link(Arc<Mutex<Shared>>);

/// Reading, writing and shutting down are the same calls on both kinds of socket.
fn any_socket(socket: impl Into<OwnedFd>) -> Arc<UnixStream> {
    Arc::new(socket.into().into())
}

impl Link {
    pub fn to_socket(here: &Path, target: PathBuf) -> Self {
        let listener = UnixListener::bind(here).unwrap();
        Self::start(move || Ok((any_socket(listener.accept()?.0), any_socket(UnixStream::connect(&target)?))))
    }

    /// Gives the port on this machine too.
    pub fn to_address(target: String) -> (Self, u16) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let eager = |socket: TcpStream| socket.set_nodelay(true).map(|()| any_socket(socket));
        (Self::start(move || Ok((eager(listener.accept()?.0)?, eager(TcpStream::connect(&target)?)?))), port)
    }

    fn start(next: impl Fn() -> std::io::Result<(Arc<UnixStream>, Arc<UnixStream>)> + Send + 'static) -> Self {
        let link = Self::default();
        let shared = Arc::clone(&link.0);
        std::thread::spawn(move || {
            while let Ok((client, target)) = next() {
                let mut state = shared.lock().unwrap();
                state.open.retain(|socket| Arc::strong_count(socket) > 1);
                if !state.is_cut {
                    state.open.extend([Arc::clone(&client), Arc::clone(&target)]);
                    let from = Arc::clone(&client);
                    let to = Arc::clone(&target);
                    let shared = Arc::clone(&shared);
                    std::thread::spawn(move || pass(&from, &to, Some(&shared)));
                    std::thread::spawn(move || pass(&target, &client, None));
                }
            }
        });
        link
    }

    /// Drops every connection, and takes no new one for so long.
    pub fn cut_for(&self, time: Duration) {
        let open = {
            let mut shared = self.0.lock().unwrap();
            shared.is_cut = true;
            std::mem::take(&mut shared.open)
        };
        open.iter().for_each(|socket| drop(socket.shutdown(std::net::Shutdown::Both)));
        std::thread::sleep(time);
        self.0.lock().unwrap().is_cut = false;
    }

    pub fn intercept(&self, intercept: impl FnMut(&str) -> Option<String> + Send + 'static) {
        self.0.lock().unwrap().intercept = Some(Box::new(intercept));
    }
}

fn pass(mut from: &UnixStream, mut to: &UnixStream, intercepting: Option<&Mutex<Shared>>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        let answer = intercepting
            .and_then(|shared| shared.lock().unwrap().intercept.as_mut()?(&String::from_utf8_lossy(&buffer[..read])));
        if let Some(answer) = answer {
            drop(from.write_all(answer.as_bytes()));
            break;
        }
        if to.write_all(&buffer[..read]).is_err() {
            break;
        }
    }
    drop(to.shutdown(std::net::Shutdown::Write));
}
