//! MySQL behind a pooler such as ProxySQL, which hangs up if a command arrives before the last has its reply.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use rowferry_testkit::{Address, Engine, Store, Topic};

use crate::fixtures::{copy_url, people};

const COM_QUERY: u8 = 0x03;
const COM_PREPARE: u8 = 0x16;

pub fn register(topic: &mut Topic) {
    topic.routes("commands_wait_for_their_turn", Engine::PLAIN, &[Engine::MariaDbPlain], in_turn);
}

fn in_turn(source: &Store, sink: &Store) {
    let rows = people(&[(1, "Al"), (2, "Bea")]);
    source.create(&rows);
    sink.create(&people(&[(3, "Cy")]));
    let commands_ahead = |has_own_ids: bool| {
        let count = Arc::default();
        let [from, to] = [source, sink].map(|store| pooler(store.address(), has_own_ids, &count).to_string());
        copy_url(&from, &to).mode("complete").succeeds();
        sink.assert_holds(&rows);
        count.load(Ordering::SeqCst)
    };
    assert_eq!(commands_ahead(true), 0);
    assert!(commands_ahead(false) > 0, "a plain relay shows that they would be seen");
}

fn pooler(server: Address, has_own_ids: bool, commands_ahead: &Arc<AtomicUsize>) -> Address {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = Address { port: listener.local_addr().unwrap().port(), ..server.clone() };
    let count = Arc::clone(commands_ahead);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, count) = (TcpStream::connect((&*server.host, server.port)).unwrap(), count.clone());
            let (from, to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || pass_replies(from, to, has_own_ids));
            thread::spawn(move || (pass_commands(&client, &server, &count), server.shutdown(Shutdown::Both)));
        }
    });
    address
}

fn packet(mut from: &TcpStream) -> io::Result<Vec<u8>> {
    let mut packet = vec![0; 4];
    from.read_exact(&mut packet)?;
    from.take(u32::from_le_bytes([packet[0], packet[1], packet[2], 0]).into()).read_to_end(&mut packet)?;
    Ok(packet)
}

fn pass_replies(mut server: TcpStream, mut client: TcpStream, has_own_ids: bool) -> io::Result<u64> {
    let mut greeting = packet(&server)?;
    if has_own_ids {
        let version_end = 4 + greeting[4..].iter().position(|&byte| byte == 0).unwrap();
        greeting[version_end + 1..][..4].copy_from_slice(&2_000_000_000u32.to_le_bytes());
    }
    client.set_nodelay(true)?;
    client.write_all(&greeting)?;
    io::copy(&mut server, &mut client)
}

/// A command is held back for a moment, so whatever follows it then has not waited for its reply.
fn pass_commands(client: &TcpStream, mut server: &TcpStream, commands_ahead: &AtomicUsize) -> io::Result<()> {
    server.set_nodelay(true)?;
    loop {
        let command = packet(client)?;
        if let [_, _, _, 0, COM_QUERY | COM_PREPARE, ..] = command[..] {
            client.set_read_timeout(Some(Duration::from_millis(10)))?;
            commands_ahead.fetch_add(client.peek(&mut [0]).unwrap_or(0), Ordering::SeqCst);
            client.set_read_timeout(None)?;
        }
        server.write_all(&command)?;
    }
}
