//! Read → preprocess → infer → postprocess, each on a thread of its own.
//!
//! Two sessions go round: while one runs, the other's output is decoded and its input filled, so no tensor is copied.
//! Stages hand over directly, with no queue. A slow one therefore holds up the reader, and at most three frames are under
//! way. An error travels down the same way, so the frames before it are still reported.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use cbm_runtime::Session;
use cbm_vision::{Placement, Preprocessor};

use crate::Result;
use crate::source::{Picture, Source};

const SESSIONS: usize = 2;

/// A frame in a session.
pub(crate) struct Job {
    pub(crate) frame: usize,
    pub(crate) session: Session<'static>,
    pub(crate) placement: Placement,
    pub(crate) times: Times,
}

/// When a frame left each stage.
pub(crate) struct Times {
    pub(crate) read: Instant,
    pub(crate) preprocessed: Instant,
    pub(crate) inferred: Instant,
}

/// A thread that makes items until it is done, one fails, or nobody takes them.
struct Stage<T> {
    items: Receiver<Result<T>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Stage<T> {
    fn start(name: &str, mut make: impl FnMut(usize) -> Result<Option<T>> + Send + 'static) -> Result<Self> {
        let (sender, items) = sync_channel(0);
        let work = move || {
            for item in (0..).map_while(|index| make(index).transpose()) {
                let has_failed = item.is_err();
                if sender.send(item).is_err() || has_failed {
                    break;
                }
            }
        };
        Ok(Self { items, thread: Some(thread::Builder::new().name(name.into()).spawn(work)?) })
    }

    fn next(&mut self) -> Result<Option<T>> {
        match self.items.recv() {
            Ok(item) => item.map(Some),
            Err(_) => match self.thread.take().map(JoinHandle::join) {
                Some(Err(_)) => Err("a thread has crashed; this is a bug in CBM".into()),
                _ => Ok(None),
            },
        }
    }
}

/// The first stage, which needs no model.
pub(crate) struct Reader {
    pictures: Stage<Picture>,
    spent: SyncSender<Picture>,
}

impl Reader {
    pub(crate) fn start(source: Source) -> Result<Self> {
        let (spent, to_reuse) = sync_channel(2);
        Ok(Self { pictures: Stage::start("read", move |index| source.read(index, to_reuse.try_recv().ok()))?, spent })
    }
}

pub(crate) struct Pipeline {
    results: Stage<Job>,
    idle: SyncSender<Session<'static>>,
}

impl Pipeline {
    pub(crate) fn start(
        mut reader: Reader,
        mut preprocessor: Preprocessor,
        sessions: [Session<'static>; SESSIONS],
    ) -> Result<Self> {
        let (idle, to_fill) = sync_channel(SESSIONS);
        let mut unused = sessions.into_iter();
        let mut inputs = Stage::start("preprocess", move |frame| {
            let Some(mut session) = unused.next().or_else(|| to_fill.recv().ok()) else { return Ok(None) };
            let Some(picture) = reader.pictures.next()? else { return Ok(None) };
            let read = Instant::now();
            let placement = preprocessor.write(picture.frame()?, session.input_bytes_mut(0)?)?;
            // A reader that has finished has no use for it.
            let _ = reader.spent.try_send(picture);
            let times = Times { read, preprocessed: Instant::now(), inferred: read };
            Ok(Some(Job { frame, session, placement, times }))
        })?;
        let results = Stage::start("infer", move |_| {
            let Some(mut job) = inputs.next()? else { return Ok(None) };
            job.session.run()?;
            job.times.inferred = Instant::now();
            Ok(Some(job))
        })?;
        Ok(Self { results, idle })
    }

    /// Runs the last stage on this thread, for each frame in order.
    pub(crate) fn finish(mut self, mut postprocess: impl FnMut(&Job) -> Result<()>) -> Result<()> {
        while let Some(job) = self.results.next()? {
            postprocess(&job)?;
            // After the last frame, nobody takes it.
            let _ = self.idle.send(job.session);
        }
        Ok(())
    }
}
