//! Streams content into a request, and notices when the server stops taking it.

use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use flate2::write::GzEncoder;
use flumen_model::{Content, ContentWriter};
use flumen_processor::{Context, Error};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

const PIECE_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Upload {
    /// Changes with each piece that the connection takes, and closes when it takes no more.
    progress: Option<watch::Receiver<()>>,
    fault: Arc<OnceLock<Error>>,
}

struct Pieces(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.0.blocking_send(Ok(Bytes::copy_from_slice(piece))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload {
    /// The bytes of content that is small and needs no I/O.
    pub fn small(content: &Content, cx: &Context) -> Option<Vec<u8>> {
        let content = content.view();
        if content.len() > ContentWriter::INLINE_BYTES as u64 || !content.is_in_memory() {
            return None;
        }
        let mut bytes = Vec::with_capacity(content.len() as usize);
        cx.read(content).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn start(&mut self, content: Content, is_gzip: bool, cx: &Context) -> reqwest::Body {
        let (sender, mut pieces) = mpsc::channel(2);
        let (cx, fault) = (cx.clone(), self.fault.clone());
        tokio::task::spawn_blocking(move || {
            let (mut reader, mut writer) = (cx.read(content.view()), Pieces(sender));
            let copied = if is_gzip {
                let mut encoder = GzEncoder::new(&mut writer, flate2::Compression::fast());
                reader.copy_to(&mut encoder).and_then(|()| encoder.try_finish())
            } else {
                reader.copy_to(&mut writer)
            };
            if let Err(error) = copied
                && !writer.0.is_closed()
            {
                fault.get_or_init(|| error.into());
                // The request must break off, or the server would take a part for the whole.
                let _ = writer.0.blocking_send(Err(io::ErrorKind::Other.into()));
            }
        });
        let (progress, watcher) = watch::channel(());
        self.progress = Some(watcher);
        reqwest::Body::wrap_stream(futures::stream::poll_fn(move |task| {
            pieces.poll_recv(task).map(|piece| piece.inspect(|_| progress.send_replace(())))
        }))
    }

    /// Completes when the connection has taken all that it will.
    pub async fn sent(&self, patience: Duration) -> Result<(), Error> {
        let Some(mut progress) = self.progress.clone() else { return Ok(()) };
        let stalled = |_| Error::failed(format!("nothing was sent within the `Socket Write Timeout` of {patience:?}"));
        while timeout(patience, progress.changed()).await.map_err(stalled)?.is_ok() {}
        Ok(())
    }

    /// Why the content could not be read, which is no fault of the server's.
    pub fn fault(self) -> Option<Error> {
        self.fault.get().cloned()
    }
}
