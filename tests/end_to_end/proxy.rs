//! Stands in front of the testbed's registry, to count its requests, to fail them, or to stop.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::testbed::REGISTRY;

/// Given a request's first line, gives an answer in the registry's place.
type Intercept = Box<dyn FnMut(&str) -> Option<String> + Send>;

#[derive(Default)]
struct Shared {
    requests: Vec<String>,
    intercept: Option<Intercept>,
}

pub struct Proxy {
    pub address: String,
    shared: Arc<Mutex<Shared>>,
}

pub fn answer(status: u16, body: &str) -> Option<String> {
    Some(format!("HTTP/1.1 {status} Said\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len()))
}

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::<Mutex<Shared>>::default();
        let proxy = Self {
            address: format!("localhost:{}", listener.local_addr().unwrap().port()),
            shared: Arc::clone(&shared),
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || pass(client, &shared));
            }
        });
        proxy
    }

    /// The first lines of the requests since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().unwrap().requests)
    }

    pub fn intercept(&self, intercept: impl FnMut(&str) -> Option<String> + Send + 'static) {
        self.shared.lock().unwrap().intercept = Some(Box::new(intercept));
    }
}

/// One request for each connection.
fn pass(mut client: TcpStream, shared: &Mutex<Shared>) -> std::io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let mut head = String::new();
    while reader.read_line(&mut head)? > 2 {}
    let line = head.lines().next().unwrap_or_default();
    let own = {
        let mut shared = shared.lock().unwrap();
        shared.requests.push(line.to_owned());
        shared.intercept.as_mut().and_then(|intercept| intercept(line))
    };
    if let Some(answer) = own {
        return client.write_all(answer.as_bytes());
    }
    let mut server = TcpStream::connect(REGISTRY)?;
    write!(server, "{}\r\nConnection: close\r\n\r\n", head.trim_end())?;
    let mut upstream = server.try_clone()?;
    std::thread::spawn(move || std::io::copy(reader.by_ref(), &mut upstream));
    std::io::copy(&mut server, &mut client)?;
    client.shutdown(std::net::Shutdown::Both)
}
