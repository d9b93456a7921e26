//! Takes in the body of a request or a response: into memory while it is small, and into the Store once it is not.

use std::error::Error as StdError;
use std::io::{self, Write};
use std::time::Duration;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use flumen_model::{Content, ContentWriter, ContentsBuilder};
use flumen_processor::Context;
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::Body;
use hyper::header::CONTENT_ENCODING;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

/// How much is collected between two writes to the Store.
const BUFFER_BYTES: usize = ContentWriter::INLINE_BYTES;

pub enum Received {
    Small(Bytes),
    Written(Content),
}

impl Received {
    pub fn append_to(&self, contents: &mut ContentsBuilder) {
        match self {
            Self::Small(bytes) => contents.append_bytes(bytes),
            Self::Written(content) => contents.append(content.view()),
        }
    }
}

#[derive(Debug)]
pub enum Fault {
    TooLarge,
    TooSlow,
    /// The connection broke, or the body is not the gzip that it claims to be.
    Broken(String),
    Store(io::Error),
}

pub struct Intake<'a> {
    pub is_gzip: bool,
    /// Holds both before and after decompression.
    pub max_bytes: u64,
    /// The longest silence.
    pub patience: Duration,
    /// The slowest average pace, once `patience` has passed.
    pub min_bytes_per_second: Option<u64>,
    /// Bounds how many bodies are buffered at once. One that arrives in a single piece needs no permit.
    pub buffers: Option<&'a Semaphore>,
}

pub fn is_gzip(headers: &HeaderMap) -> bool {
    let names_gzip = |name: &[u8]| name.eq_ignore_ascii_case(b"gzip") || name.eq_ignore_ascii_case(b"x-gzip");
    headers.get(CONTENT_ENCODING).is_some_and(|value| names_gzip(value.as_bytes()))
}

/// An error with all its causes, since HTTP libraries keep what is useful in the last.
pub fn with_causes(error: &(dyn StdError + 'static)) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string)).join(": ")
}

pub async fn next_piece<B>(body: &mut B, patience: Duration) -> Result<Option<Bytes>, Fault>
where
    B: Body<Data = Bytes, Error: StdError + 'static> + Unpin,
{
    match timeout(patience, body.frame()).await.map_err(|_| Fault::TooSlow)? {
        Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
        Some(Err(error)) => Err(Fault::Broken(with_causes(&error))),
        None => Ok(None),
    }
}

impl Intake<'_> {
    pub async fn receive<B>(&self, mut body: B, cx: &Context) -> Result<Received, Fault>
    where
        B: Body<Data = Bytes, Error: StdError + 'static> + Unpin,
    {
        if body.size_hint().lower() > self.max_bytes {
            return Err(Fault::TooLarge);
        }
        let Some(first) = next_piece(&mut body, self.patience).await? else { return Ok(Received::Small(Bytes::new())) };
        if body.is_end_stream() && !self.is_gzip && first.len() <= BUFFER_BYTES {
            return Ok(Received::Small(first));
        }
        // Boxed to keep the common future small.
        Box::pin(self.receive_rest(first, body, cx)).await
    }

    async fn receive_rest<B>(&self, first: Bytes, mut body: B, cx: &Context) -> Result<Received, Fault>
    where
        B: Body<Data = Bytes, Error: StdError + 'static> + Unpin,
    {
        let _permit = match self.buffers {
            Some(buffers) => buffers.acquire().await.ok(),
            None => None,
        };
        let (mut total, mut waited) = (first.len() as u64, Duration::ZERO);
        let mut buffer = Vec::from(first);
        let mut sink = None;
        let open = || Sink::new(self, cx);
        while total <= self.max_bytes {
            let asked = Instant::now();
            let Some(piece) = next_piece(&mut body, self.patience).await? else {
                if sink.is_none() && (buffer.is_empty() || !self.is_gzip) && buffer.len() <= BUFFER_BYTES {
                    return Ok(Received::Small(buffer.into()));
                }
                let sink = sink.unwrap_or_else(open);
                return cx.blocking(move |_| sink.write(&buffer)?.finish()).await.map(Received::Written);
            };
            total += piece.len() as u64;
            waited += asked.elapsed();
            let earned = |pace| self.patience + Duration::from_secs(total / pace);
            if self.min_bytes_per_second.is_some_and(|pace| waited > earned(pace)) {
                return Err(Fault::TooSlow);
            }
            buffer.extend_from_slice(&piece);
            if buffer.len() > BUFFER_BYTES {
                let (open_sink, full) = (sink.take().unwrap_or_else(open), std::mem::take(&mut buffer));
                sink = Some(cx.blocking(move |_| open_sink.write(&full)).await?);
            }
        }
        Err(Fault::TooLarge)
    }
}

enum Sink {
    Plain(Bounded),
    Gzip(Box<MultiGzDecoder<Bounded>>),
}

impl Sink {
    fn new(intake: &Intake<'_>, cx: &Context) -> Self {
        let bounded = Bounded { writer: Some(cx.writer()), room: intake.max_bytes, fault: None };
        if intake.is_gzip { Self::Gzip(Box::new(MultiGzDecoder::new(bounded))) } else { Self::Plain(bounded) }
    }

    fn bounded(&mut self) -> &mut Bounded {
        match self {
            Self::Plain(bounded) => bounded,
            Self::Gzip(decoder) => decoder.get_mut(),
        }
    }

    fn blame(&mut self, error: &io::Error) -> Fault {
        self.bounded().fault.take().unwrap_or_else(|| Fault::Broken(format!("it is not valid gzip: {error}")))
    }

    fn write(mut self, bytes: &[u8]) -> Result<Self, Fault> {
        let written = match &mut self {
            Self::Plain(bounded) => bounded.write_all(bytes),
            Self::Gzip(decoder) => decoder.write_all(bytes),
        };
        written.map_err(|error| self.blame(&error))?;
        Ok(self)
    }

    fn finish(mut self) -> Result<Content, Fault> {
        if let Self::Gzip(decoder) = &mut self {
            decoder.try_finish().map_err(|error| self.blame(&error))?;
        }
        self.bounded().writer.take().expect("only this takes the writer").finish().map_err(Fault::Store)
    }
}

impl Drop for Sink {
    /// Abandoning a blob does I/O, and a client that hangs up drops the sink on an async thread.
    fn drop(&mut self) {
        if let (Some(writer), Ok(runtime)) = (self.bounded().writer.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(writer));
        }
    }
}

/// Keeps its own faults, to tell them from those of a decoder before it.
struct Bounded {
    writer: Option<ContentWriter>,
    room: u64,
    fault: Option<Fault>,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match (self.room.checked_sub(bytes.len() as u64), &mut self.writer) {
            (Some(room), Some(writer)) => {
                self.room = room;
                writer.write(bytes).map_err(Fault::Store)
            }
            _ => Err(Fault::TooLarge),
        };
        written.map_err(|fault| {
            self.fault = Some(fault);
            io::ErrorKind::Other.into()
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
