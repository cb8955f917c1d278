//! Two instances of one `async fn`, polled in turn, each time by a new thread.
use std::future::Future;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

struct Later(u32);

impl Future for Later {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        self.0 -= 1;
        if self.0 == 0 { Poll::Ready(()) } else { Poll::Pending }
    }
}

async fn fetch(id: u32) -> u32 {
    let doubled = id * 2; // fetch starts
    Later(id).await; // fetch waits
    doubled + 1 // fetch ends
}

async fn serve(id: u32, name: String) -> usize {
    let greeting = black_box("hi ".to_owned() + name.leak()); // serve starts
    let fetched = fetch(id).await; // serve waits
    let total = black_box(greeting.len() + fetched as usize); // serve goes on
    black_box(total + id as usize)
}

struct Door;

impl Door {
    async fn open(&self) {
        Later(2).await; // door waits
        black_box(self); // door opens
    }
}

fn block_on(future: impl Future) {
    let mut pinned = std::pin::pin!(future);
    while pinned.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        black_box(&mut pinned); // polled once
    }
}

type Task = Pin<Box<dyn Future<Output = usize> + Send>>;

#[inline(never)]
fn between_rounds(tasks: &Vec<Task>) {
    black_box(tasks); // between rounds
}

fn main() {
    let mut tasks: Vec<Task> = vec![Box::pin(serve(5, "ada".into())), Box::pin(serve(2, "bo".into()))];
    while !tasks.is_empty() {
        between_rounds(&tasks);
        let round = || tasks.retain_mut(|task| task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        std::thread::scope(|scope| drop(scope.spawn(round)));
    }
    block_on(Door.open());
}
