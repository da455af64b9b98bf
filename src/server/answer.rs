use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// Most answers are ready at once, and need no task.
pub(super) enum Answer<T> {
    Now(T),
    Later(Pin<Box<dyn Future<Output = T> + Send>>),
}

impl<T: 'static> Answer<T> {
    /// Runs `work` as far as it goes, so that calls join a line in the order of their arrival.
    pub fn started(work: impl Future<Output = T> + Send + 'static) -> Self {
        let mut work = Box::pin(work);
        match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => Self::Now(value),
            Poll::Pending => Self::Later(work),
        }
    }

    pub async fn wait(self) -> T {
        match self {
            Self::Now(value) => value,
            Self::Later(future) => future.await,
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Answer<U> {
        match self {
            Self::Now(value) => Answer::Now(convert(value)),
            Self::Later(future) => Answer::Later(Box::pin(async { convert(future.await) })),
        }
    }
}
