//! Tasks that wait, and one that runs, on either of tokio's schedulers.
use std::hint::black_box;
use std::sync::Arc;

use tokio::runtime::Builder;
use tokio::sync::Notify;

async fn wait_for(signal: &Notify) {
    signal.notified().await; // innermost await
}

async fn handle(client: u32, signal: Arc<Notify>) {
    wait_for(&signal).await; // handle waits
    black_box(client);
}

#[inline(never)]
fn look() {
    black_box(0);
}

fn main() {
    let mut builder = match std::env::args().nth(1) {
        Some(_) => Builder::new_multi_thread(),
        None => Builder::new_current_thread(),
    };
    builder.worker_threads(1).build().unwrap().block_on(async {
        let signal = Arc::new(Notify::new());
        // One task spawns the others, and yields, so that they have all started before it goes on.
        let spawner = tokio::spawn(async move {
            for client in 40..43 {
                tokio::spawn(handle(client, signal.clone()));
            }
            tokio::task::yield_now().await;
            look();
        });
        spawner.await.unwrap(); // main waits
    });
}
