use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};

use crate::library::Admission;

pin_project_lite::pin_project! {
    /// The inner service's body, which holds the request's lease until it ends. That of a refusal is empty.
    pub struct ResponseBody<B> {
        #[pin]
        inner: Option<B>,
        admission: Option<Admission>,
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn holding(inner: B, admission: Option<Admission>) -> Self {
        Self { inner: Some(inner), admission }
    }
}

impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: None, admission: None }
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(inner) = this.inner.as_pin_mut() else { return Poll::Ready(None) };
        let frame = ready!(inner.poll_frame(cx));
        if !matches!(frame, Some(Ok(_))) {
            *this.admission = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}
