//! What is particular to the async calls.

use cacheguard::Cache;
use std::future::pending;
use testkit::{Server, wait_until};
use tokio::runtime::Builder;

#[test]
fn a_cancelled_read_gives_its_lease_back() {
    let server = Server::start();
    let mut client = server.client();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let (url, (loading, loads)) = (server.url(), std::sync::mpsc::channel());
    let read = runtime.spawn(async move {
        let config = redis::AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_connection_timeout(None);
        let client = redis::Client::open(url).unwrap();
        let redis = client.get_multiplexed_async_connection_with_config(&config).await.unwrap();
        let load = move || {
            loading.send(()).unwrap();
            pending::<Result<Option<u32>, ()>>()
        };
        Cache::new("users").get_async(&redis, 7, load).await
    });
    std::thread::spawn(move || runtime.block_on(pending::<()>()));
    loads.recv().unwrap();
    read.abort();
    wait_until("the load has failed", || client.map("GUARD.STATS users")["failed_loads"] == "1");
}
