use std::time::Duration;

use super::{Failure, MemoryStore, Op, Peers, Store, StoreStatus};

/// One of two stores, chosen when the program runs.
pub(crate) enum Either<L, R> {
    Left(L),
    Right(R),
}

macro_rules! either {
    ($either:expr, $store:ident => $work:expr) => {
        match $either {
            Either::Left($store) => $work,
            Either::Right($store) => $work,
        }
    };
}

impl<L: Store, R: Store> Store for Either<L, R> {
    #[inline(always)]
    async fn apply<P: Copy + Send + Sync>(
        &self,
        ops: &mut [Op<'_, P>],
        timeout: Option<Duration>,
    ) -> Result<(), Failure> {
        either!(self, store => store.apply(ops, timeout).await)
    }

    fn apply_detached(&self, ops: &mut [Op<'static>]) {
        either!(self, store => store.apply_detached(ops));
    }

    fn is_local(&self) -> bool {
        either!(self, store => store.is_local())
    }

    fn memory(&self) -> Option<&MemoryStore> {
        either!(self, store => store.memory())
    }

    fn peers(&self) -> Option<&dyn Peers> {
        either!(self, store => store.peers())
    }

    fn status(&self) -> Option<StoreStatus> {
        either!(self, store => store.status())
    }

    async fn maintain(&self) {
        either!(self, store => store.maintain().await);
    }
}
