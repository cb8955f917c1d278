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
    let local = tokio::task::LocalSet::new();
    local.spawn_local(handle(50, Arc::new(Notify::new())));
    let runtime = builder.worker_threads(1).build().unwrap();
    runtime.block_on(local.run_until(async {
        tokio::task::yield_now().await; // main yields
        black_box(1); // main goes on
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
    }));
}
