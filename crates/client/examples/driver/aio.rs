//! A task for each call, on the `redis` crate's own async clients.

use crate::call::{Call, Outcome, Rows, Setup, only_row};
use cacheguard::{AsyncConnection, Error, WithReplica};
use redis::aio::{ConnectionLike, ConnectionManager, ConnectionManagerConfig};
use redis::cluster::ClusterClient;
use redis::sentinel::Sentinel;
use redis::{AsyncCommands, AsyncConnectionConfig};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::{Builder, Handle};

const TIMEOUT: Duration = Duration::from_secs(10);

pub fn starter(setup: Arc<Setup>) -> Box<dyn Fn(Call)> {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
    let tasks = runtime.handle().clone();
    let start = runtime.block_on(async {
        let manage = async |url: &str| {
            let config = ConnectionManagerConfig::new()
                .set_response_timeout(Some(TIMEOUT))
                .set_number_of_retries(0);
            let client = redis::Client::open(url).expect("an address");
            ConnectionManager::new_with_config(client, config).await.expect("the server is up")
        };
        match (setup.topology.as_str(), &setup.replica) {
            ("sentinel", _) => on_sentinel(tasks, setup),
            ("cluster", _) => {
                let cluster = ClusterClient::builder([&*setup.url])
                    .response_timeout(TIMEOUT)
                    .retries(3)
                    .max_retry_wait(20)
                    .min_retry_wait(10);
                let redis = cluster.build().expect("an address").get_async_connection().await;
                let redis = redis.expect("the cluster is up");
                on_shared(tasks, setup, redis.clone(), redis)
            }
            (_, None) => {
                let redis = manage(&setup.url).await;
                on_shared(tasks, setup, redis.clone(), redis)
            }
            (_, Some(replica)) => {
                let (primary, replica) = (manage(&setup.url).await, manage(replica).await);
                on_shared(tasks, setup, primary.clone(), WithReplica { primary, replica })
            }
        }
    });
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    start
}

fn on_shared(
    tasks: Handle,
    setup: Arc<Setup>,
    bare: impl ConnectionLike + Clone + Send + Sync + 'static,
    redis: impl AsyncConnection,
) -> Box<dyn Fn(Call)> {
    Box::new(move |call| {
        let (setup, call, mut bare, redis) =
            (setup.clone(), Arc::new(call), bare.clone(), redis.clone());
        tasks.spawn(async move {
            if call.verb != "gets" {
                return call.end(run(&setup, &call, &redis).await);
            }
            for _ in 0..call.count {
                bare.get::<_, String>(&call.ids[0]).await.expect("a value");
            }
            call.end(Ok(None));
        });
    })
}

/// The `redis` crate has no connection that follows a Sentinel, so each call asks for the primary.
fn on_sentinel(tasks: Handle, setup: Arc<Setup>) -> Box<dyn Fn(Call)> {
    Box::new(move |call| {
        let (setup, call) = (setup.clone(), Arc::new(call));
        tasks.spawn(async move {
            let connect = async {
                let primary =
                    Sentinel::build(vec![&*setup.url])?.async_master_for("mymaster", None).await?;
                let config = AsyncConnectionConfig::new().set_response_timeout(Some(TIMEOUT));
                primary.get_multiplexed_async_connection_with_config(&config).await
            };
            call.end(match connect.await {
                Ok(redis) => run(&setup, &call, &redis).await,
                Err(cause) => Err(Error::TryLater { wait: Duration::ZERO, cause: Some(cause) }),
            });
        });
    })
}

async fn ask(
    call: Arc<Call>,
    question: &'static str,
    ids: Vec<String>,
) -> Result<Rows, &'static str> {
    tokio::task::spawn_blocking(move || call.ask(question, &ids)).await.expect("an answer")
}

async fn run(setup: &Setup, call: &Arc<Call>, redis: &impl AsyncConnection) -> Outcome {
    let cache = setup.cache(call.count);
    if call.verb == "get_many" {
        let load = |ids| ask(call.clone(), "load", ids);
        let rows = cache.get_many_async(redis, call.ids.clone(), load).await?;
        return Ok(Some(rows.into_iter().collect()));
    }
    let id = &call.ids[0];
    let load = || async { ask(call.clone(), "load", call.ids.clone()).await.map(only_row) };
    match call.verb.as_str() {
        "get" => return Ok(call.found(cache.get_async(redis, id, load).await?)),
        "hits" => {
            for _ in 0..call.count {
                cache.get_async(redis, id, load).await?;
            }
        }
        "insert" => {
            drop(cache.insert_async(redis, id, || ask(call.clone(), "commit", Vec::new())).await?)
        }
        "announce" => cache.announce_async(redis, id).await?,
        "add" => cache.add_async(redis, id).await?,
        "invalidate" => cache.invalidate_async(redis, id).await?,
        "retire" => cache.retire_async(redis, id).await?,
        verb => panic!("no such call: {verb}"),
    }
    Ok(None)
}
