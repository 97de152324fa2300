//! Bounds the memory of all request bodies together, without letting slow senders keep others out.
//!
//! A body gets room for all of itself before any of it is read. When there is none, the newest request gets the next
//! turn, and whoever has room and sends too slowly loses it.

use parking_lot::Mutex;
use tokio::sync::oneshot;

const MIB: usize = 1 << 20;
/// A body of this size needs no room.
pub const FREE_BYTES: usize = 16 << 10;
const SMALL_BYTES: usize = MIB;

/// A flood of one kind of request takes no room from the others.
static SMALL: Room = Room::new(32 * MIB);
static LARGE: Room = Room::new(80 * MIB);
static WITH_TOKEN: Room = Room::new(80 * MIB);

pub struct Room {
    bytes: usize,
    state: Mutex<State>,
}

struct State {
    free: usize,
    waiting: Vec<(usize, oneshot::Sender<Share>)>,
}

/// It is given back when dropped.
pub struct Share {
    room: &'static Room,
    bytes: usize,
}

impl Room {
    const fn new(bytes: usize) -> Self {
        Self { bytes, state: Mutex::new(State { free: bytes, waiting: Vec::new() }) }
    }

    pub fn for_body(bytes: usize, has_token: bool) -> &'static Self {
        match (has_token, bytes <= SMALL_BYTES) {
            (true, _) => &WITH_TOKEN,
            (false, true) => &SMALL,
            (false, false) => &LARGE,
        }
    }

    /// A body that is larger than the room has it to itself.
    pub async fn take(&'static self, bytes: usize) -> Option<Share> {
        let (give, share) = oneshot::channel();
        self.hand_out(|state| state.waiting.push((bytes.min(self.bytes), give)));
        share.await.ok()
    }

    fn hand_out(&'static self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let (mut turns, State { free, waiting }) = (Vec::new(), &mut *state);
        while let Some((bytes, give)) = waiting.pop_if(|(bytes, give)| *bytes <= *free || give.is_closed()) {
            if !give.is_closed() {
                *free -= bytes;
                turns.push((bytes, give));
            }
        }
        // A share that nobody takes is dropped, and that takes the lock.
        drop(state);
        turns.into_iter().for_each(|(bytes, give)| drop(give.send(Share { room: self, bytes })));
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_wanted(&self) -> bool {
        self.room.state.lock().waiting.iter().any(|(_, give)| !give.is_closed())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.room.hand_out(|state| state.free += self.bytes);
    }
}
