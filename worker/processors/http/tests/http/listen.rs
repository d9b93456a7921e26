use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flumen_processor::runner::{Sample, World};
use flumen_processor::{Behaviour, Context, Emission, Error, Feed, Surroundings, Way};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinHandle;

use crate::{gzip, large, trial};

/// A listener whose emissions the test settles, as the engine would.
struct Listener {
    feed: Box<dyn Feed>,
    cx: Context,
    is_full: Arc<AtomicBool>,
    address: SocketAddr,
    /// Keeps the port from others, and shows that it can be shared.
    _reservation: TcpSocket,
}

impl Listener {
    async fn start(properties: &[(&str, &str)]) -> Self {
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseport(true).unwrap();
        reservation.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = reservation.local_addr().unwrap();
        let trial = trial("ListenHTTP", properties).property("Listening Port", &*address.port().to_string());
        let Behaviour::Source(source) = trial.configure().value.unwrap().behaviour else { panic!("not a source") };
        let (world, is_full) = (World::default(), Arc::new(AtomicBool::new(false)));
        let flag = is_full.clone();
        let cx = Context::new(Surroundings {
            flow: "test".to_owned(),
            component: "listen".to_owned(),
            failure: None,
            blobs: world.blobs,
            cache: world.cache,
            lines: world.lines,
            state: Default::default(),
            stopping: Default::default(),
            is_full: Box::new(move |_| flag.load(Ordering::Relaxed)),
            listen_address: address.ip(),
        });
        Self { feed: source.open(&cx).await.unwrap(), cx, is_full, address, _reservation: reservation }
    }

    /// Sends the bytes, and gives the answer's status.
    fn send(&self, request: Vec<u8>) -> JoinHandle<u16> {
        let address = self.address;
        tokio::spawn(async move {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(&request).await.unwrap();
            stream.shutdown().await.unwrap();
            let mut line = String::new();
            BufReader::new(stream).read_line(&mut line).await.unwrap();
            line.split(' ').nth(1).unwrap().parse().unwrap()
        })
    }

    fn post(&self, headers: &str, body: &[u8]) -> JoinHandle<u16> {
        let head = format!("POST /contentListener HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        self.send([head.as_bytes(), body].concat())
    }

    async fn poll(&mut self) -> Emission {
        self.feed.poll(1000, &self.cx).await.unwrap()
    }

    async fn accept(&mut self) -> Vec<Sample> {
        let Emission { outputs, let_go, .. } = self.poll().await;
        let_go.unwrap().await.unwrap();
        let (relationship, batch) = &outputs[0];
        batch.iter().map(|flowfile| Sample::read(flowfile, Way::To(*relationship), &self.cx).unwrap()).collect()
    }
}

/// Lets every request that was sent reach the server.
async fn pause() {
    tokio::time::sleep(Duration::from_millis(100)).await;
}

#[tokio::test]
async fn the_answer_waits_for_the_commit() {
    let mut listener = Listener::start(&[("Return Code", "202")]).await;
    let client = listener.post("", b"kept");
    let emission = listener.poll().await;
    pause().await;
    assert!(!client.is_finished());
    emission.let_go.unwrap().await.unwrap();
    assert_eq!(client.await.unwrap(), 202);

    let client = listener.post("", b"never committed");
    drop(listener.poll().await);
    assert_eq!(client.await.unwrap(), 503);
}

#[tokio::test]
async fn waiting_requests_share_batches_and_keep_their_own_attributes() {
    let mut listener = Listener::start(&[("HTTP Headers for Attributes", "X-Number")]).await;
    let post =
        |number: u8| listener.post(&format!("x-NUMBER: {number}\r\nOther: 1\r\nContent-Type: a/b\r\n"), &[number]);
    let clients = Vec::from_iter((0..20).map(post));
    pause().await;
    let mut flowfiles = listener.accept().await;
    assert!(flowfiles.len() > 1);
    while flowfiles.len() < 20 {
        flowfiles.extend(listener.accept().await);
    }
    for (flowfile, client) in flowfiles.iter().zip(clients) {
        let names = ["x-number", "other", "mime.type", "restlistener.remote.source.host", "restlistener.request.uri"];
        let number = flowfile.content[0].to_string();
        let expected = [Some(&*number), None, Some("a/b"), Some("127.0.0.1"), Some("/contentListener")];
        assert_eq!(names.map(|name| flowfile.attribute(name)), expected);
        assert_eq!(client.await.unwrap(), 200);
    }
}

#[tokio::test]
async fn large_compressed_and_chunked_bodies_arrive_whole() {
    let mut listener = Listener::start(&[]).await;
    listener.post("", &large());
    assert_eq!(listener.poll().await.outputs[0].1.contents().unstored_bytes(), 0);
    for (headers, body) in [("", large()), ("Content-Encoding: gzip\r\n", gzip(&large()))] {
        listener.post(headers, &body);
        assert!(listener.accept().await[0].content == large());
    }
    listener.send(
        b"POST /contentListener HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n".into(),
    );
    assert_eq!(listener.accept().await[0].text(), "abc");
}

#[tokio::test]
async fn other_requests_make_no_flowfile() {
    let mut listener = Listener::start(&[("Maximum Request Size", "1 KB")]).await;
    let long = format!("POST /contentListener HTTP/1.1\r\nLong: {}\r\n\r\n", "x".repeat(9000));
    for (request, status) in [
        ("GET /contentListener/healthcheck HTTP/1.1\r\n\r\n", 200),
        ("GET /contentListener HTTP/1.1\r\n\r\n", 405),
        ("POST /contentListeners HTTP/1.1\r\n\r\n", 404),
        ("POST /contentListener HTTP/1.1\r\nContent-Length: 9\r\n\r\nshort", 400),
        ("POST /contentListener HTTP/1.1\r\nContent-Length: 1025\r\n\r\n", 413),
        (&long, 431),
    ] {
        assert_eq!(listener.send(request.into()).await.unwrap(), status, "{request}");
    }
    assert_eq!(listener.post("Content-Encoding: gzip\r\n", b"this is plain text").await.unwrap(), 400);
    assert_eq!(listener.post("Content-Encoding: gzip\r\n", &gzip(&[0; 2000])).await.unwrap(), 413);
    listener.post("", b"good");
    assert_eq!(listener.accept().await[0].text(), "good");
}

#[tokio::test]
async fn backpressure_refuses_new_and_waiting_requests() {
    let listener = Listener::start(&[]).await;
    let waiting = listener.post("", b"waiting");
    pause().await;
    listener.is_full.store(true, Ordering::Relaxed);
    assert_eq!(listener.post("", b"new").await.unwrap(), 503);
    assert_eq!(waiting.await.unwrap(), 503);
}

#[tokio::test]
async fn a_stop_answers_what_was_emitted_and_refuses_the_rest() {
    let mut listener = Listener::start(&[]).await;
    let emitted = listener.post("", b"emitted");
    let emission = listener.poll().await;
    let waiting = listener.post("", b"waiting");
    pause().await;
    listener.cx.stopping.cancel();
    assert!(matches!(listener.feed.poll(1, &listener.cx).await, Err(Error::Stopped)));
    assert_eq!(waiting.await.unwrap(), 503);
    emission.let_go.unwrap().await.unwrap();
    listener.feed.close().await;
    assert_eq!(emitted.await.unwrap(), 200);
    assert!(TcpStream::connect(listener.address).await.is_err());
}
