//! Runs a source whose polls block.

use std::sync::Arc;

use flumen_processor::{Context, Emission, Error, Feed, async_trait};
use parking_lot::Mutex;

pub trait BlockingFeed: Send + Sized + 'static {
    fn poll(&mut self, room: usize, cx: &Context) -> Result<Emission, Error>;

    fn into_feed(self) -> Box<dyn Feed> {
        Box::new(Shared(Arc::new(Mutex::new(self))))
    }
}

struct Shared<F>(Arc<Mutex<F>>);

#[async_trait]
impl<F: BlockingFeed> Feed for Shared<F> {
    async fn poll(&mut self, room: usize, cx: &Context) -> Result<Emission, Error> {
        let feed = self.0.clone();
        cx.blocking(move |cx| feed.lock().poll(room, cx)).await
    }
}
