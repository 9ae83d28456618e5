//! A loopback TCP proxy that can stop a copy at a known point, cut it, or show what went over the wire.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;

use crate::{Address, Store};

/// A connection that has carried less than this is taken for a control connection, and is never held.
const CONTROL_BYTES: usize = 64 << 10;

#[derive(Default)]
struct State {
    traffic: Vec<u8>,
    /// Of the traffic, what clients have sent.
    sent_byte_count: usize,
    hold_after_bytes: Option<usize>,
    /// Reads from either end so far: about one for each request and each answer.
    turn_count: usize,
    hold_after_turns: Option<usize>,
    holding: bool,
    closed: bool,
    /// Weak, so that a socket closes with its threads and resets a peer that is still sending.
    sockets: Vec<Weak<TcpStream>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread panics with the lock")
    }
}

pub struct Proxy {
    /// The store's address, by way of the proxy.
    pub address: Address,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn new(store: &Store) -> Self {
        Self::listening_on("127.0.0.1", store)
    }

    /// Listens on another loopback address, such as one that the server's certificate does not name.
    pub fn listening_on(host: &str, store: &Store) -> Self {
        Self::in_front_of(host, store.address())
    }

    pub fn in_front_of(host: &str, server: Address) -> Self {
        let listener = TcpListener::bind((host, 0)).expect("a free port");
        let port = listener.local_addr().expect("a bound socket").port();
        let proxy =
            Self { address: Address { host: host.into(), port, ..server.clone() }, shared: Arc::default() };
        let shared = Arc::clone(&proxy.shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.state().closed) {
                let Ok(server) = TcpStream::connect((server.host.as_str(), server.port)) else { continue };
                let (client, server) = (Arc::new(client), Arc::new(server));
                for (from, to, is_sent) in [(client.clone(), server.clone(), true), (server, client, false)] {
                    shared.state().sockets.push(Arc::downgrade(&from));
                    let shared = Arc::clone(&shared);
                    thread::spawn(move || forward(&from, &to, is_sent, &shared));
                }
            }
        });
        proxy
    }

    /// Stops the flow of rows once this many bytes have passed, over all connections and both ways.
    pub fn holding_after(self, bytes: usize) -> Self {
        self.shared.state().hold_after_bytes = Some(bytes);
        self
    }

    /// Stops all traffic after this many turns, which can be between any request and its answer.
    pub fn holding_after_turns(self, turns: usize) -> Self {
        self.shared.state().hold_after_turns = Some(turns);
        self
    }

    pub fn turn_count(&self) -> usize {
        self.shared.state().turn_count
    }

    /// Since the last cut.
    pub fn connection_count(&self) -> usize {
        self.shared.state().sockets.len() / 2
    }

    pub fn sent_byte_count(&self) -> usize {
        self.shared.state().sent_byte_count
    }

    pub fn is_holding(&self) -> bool {
        self.shared.state().holding
    }

    pub fn release(&self) {
        self.shared.state().hold_after_bytes = None;
        self.shared.state().hold_after_turns = None;
        self.shared.released.notify_all();
    }

    /// Closes every open connection. New ones are served.
    pub fn cut(&self) {
        for socket in self.shared.state().sockets.drain(..).filter_map(|socket| socket.upgrade()) {
            drop(socket.shutdown(Shutdown::Both));
        }
        self.release();
    }

    /// Closes one connection, counted from 0 in the order of their opening, and lets the others go on.
    pub fn cut_one(&self, number: usize) {
        for socket in self.shared.state().sockets[2 * number..][..2].iter().filter_map(Weak::upgrade) {
            drop(socket.shutdown(Shutdown::Both));
        }
        self.release();
    }

    /// Closes every open connection, and refuses new ones.
    pub fn cut_for_good(&self) {
        self.shared.state().closed = true;
        self.cut();
        // Wakes the accepting thread, which then ends.
        drop(TcpStream::connect((self.address.host.as_str(), self.address.port)));
    }

    /// Whether the text went over the wire unencrypted.
    pub fn saw(&self, text: &str) -> bool {
        self.shared.state().traffic.windows(text.len()).any(|window| window == text.as_bytes())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut_for_good();
    }
}

fn forward(mut from: &TcpStream, mut to: &TcpStream, is_sent: bool, shared: &Shared) {
    drop(to.set_nodelay(true));
    let mut buffer = vec![0; 32 << 10];
    let mut carried_bytes = 0;
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        carried_bytes += length;
        let mut state = shared.state();
        state.traffic.extend_from_slice(&buffer[..length]);
        state.turn_count += 1;
        state.sent_byte_count += if is_sent { length } else { 0 };
        while carried_bytes > CONTROL_BYTES
            && state.hold_after_bytes.is_some_and(|limit| state.traffic.len() > limit)
            || state.hold_after_turns.is_some_and(|limit| state.turn_count > limit)
        {
            state.holding = true;
            state = shared.released.wait(state).expect("no thread panics with the lock");
        }
        drop(state);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    drop(to.shutdown(Shutdown::Both));
}
