//! A command's arguments. An input is one byte that picks the command, then words split at spaces.

use cacheguard_core::filter::{Creation, Filter, Generation, Params, Plan, Unlimited};
use cacheguard_core::guard::{Guarded, ItemFormat, ItemRule, MAX_TTL_SECONDS, Settings, Token};
use cacheguard_core::protocol::commands::TABLE;
use cacheguard_core::protocol::{
    Command, Error, FilterRequest, GuardAction, GuardRequest, Request,
};

const EXAMPLES: &str = "\
pbf.reserve f 0.001 1000 EXPANSION 4 SHARD 1 3
pbf.reserve f 1e-15 9223372036854775807 NONSCALING
pbf.reserve f 0.01 10 EXACT
pbf.add f a
pbf.madd f a b
pbf.insert f CAPACITY 10 ERROR 0.5 EXPANSION 32768 NOCREATE NONSCALING ITEMS a b
pbf.exists f a
pbf.mexists f a b
pbf.test f LINES a
pbf.card f
pbf.info f CAPACITY
pbf.scandump f 0
pbf.loadchunk f 1 data
pbf.enforce f FORCE
pbf.del f a b
pbf.load f BUILD 7 LINES a\rb
pbf.load f BUILD 7 BATCH 3 ITEMS a
pbf.load f ITEMS a b
pbf.begin f ERROR 0.01 CAPACITY 500 SHARD 65534 65535
pbf.commit f 7 100 NOENFORCE
pbf.abort f 7
pbf.apply f CREATE RESERVED 18446744073709551615 1e-2 2 100 3 1 7 SHARD 0 2
pbf.apply f BEGIN 5 2.5e-1 0 1 1073741824 64 7
pbf.apply f GROW BUILD 200 8 2 5
pbf.apply f BEGIN 5 1e-3 2 EXACT 1000
pbf.apply f GROW LIVE PAGES 16777216
pbf.apply f GROW BUILD BLOOM
pbf.apply f PUT a
guard.get f a k BLOCK 100 WAITED 5
guard.mget f a k b l
guard.set f a k 0123456789abcdef0123456789abcdef v EX 315360000
guard.null f a k 0123456789abcdef0123456789abcdef PX 1
guard.fail f a k token RELEASE
guard.add f a k
guard.config 42 item-format int item-min -5 item-max 18446744073709551615 item-maxlen 20
guard.config f null-ttl 1 value-ttl 9 jitter 100 lease-ms 5 load-rate 0 max-loads default
guard.config f breaker-percent 50 breaker-open-ms 1 audit-rate 3 hold-ms 9 item-format uuid
guard.stats f
guard.log f 5
pbf.follow f CLAIM 7 SHARD 0 2
guard.feed f k \x01-claim----step--deletion\0\x04-ticket-\x01\0\0\0a
guard.list
guard.apply k PENDING PXAT 1700000000000";

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |line: &str| {
        let (name, args) = line.split_once(' ').unwrap_or((line, ""));
        let index = TABLE.iter().position(|spec| spec.name.to_bytes() == name.as_bytes());
        [&[index.expect("a command") as u8], args.as_bytes()].concat()
    };
    EXAMPLES.lines().map(seed).collect()
}

/// Says whether the input was accepted.
pub fn check(input: &[u8]) -> bool {
    let Some((&index, text)) = input.split_first() else { return false };
    let spec = &TABLE[usize::from(index) % TABLE.len()];
    let args: Vec<&[u8]> = text.split(|&byte| byte == b' ').filter(|_| !text.is_empty()).collect();
    let outcome = Request::parse(spec.command, &args).and_then(|request| {
        let words = args.len() as i32 + 1;
        assert!(words == spec.arity() || (1..=words).contains(&-spec.arity()), "the table's arity");
        check_request(request, &args)
    });
    outcome.inspect_err(check_error).is_ok()
}

/// A line end would break the protocol, and a NUL would cut the text short.
fn check_error(error: &Error) {
    let text = error.to_string();
    assert!(text.starts_with("ERR ") && text.len() < 1000, "{text:?}");
    assert!(!text.contains(['\r', '\n', '\0']), "{text:?}");
}

fn check_request(request: Request<&[u8]>, args: &[&[u8]]) -> Result<(), Error> {
    match request {
        Request::Filter(
            FilterRequest::Reserve(options)
            | FilterRequest::Begin { options, .. }
            | FilterRequest::Insert(Some(options), _),
        ) => {
            let params = options.or(Params::DEFAULT);
            assert!(params.rate > 0.0 && params.rate < 1.0 && params.capacity > 0, "{params:?}");
            assert!(options.shard.is_none_or(|shard| shard.index() < shard.count()));
            assert!(options.plan(params, 0)?.is_valid(), "a replica would refuse {params:?}");
        }
        Request::Filter(FilterRequest::Apply(outcome)) => {
            let again = [vec![args[0].to_vec()], outcome.to_args()].concat();
            let again = Request::parse(Command::Apply, &again).expect("a replica reads it");
            assert!(matches!(again, Request::Filter(FilterRequest::Apply(it)) if it == outcome));
        }
        Request::Guard(GuardRequest { item, key, action }) => {
            assert_eq!([item, *key], args[1..3], "the keys are where the key specs say");
            if let GuardAction::Fill { token, max_ttl_ms, .. } = action {
                assert!(max_ttl_ms.is_none_or(|ms| (1..=MAX_TTL_SECONDS * 1000).contains(&ms)));
                assert_eq!(token.and_then(|token| Token::from_text(&token.to_text())), token);
            }
        }
        Request::Filter(FilterRequest::Config(pairs)) => {
            let settings = Settings::default().with(pairs.iter().map(|&pair| pair.into()))?;
            check_saving(settings);
            args.iter().for_each(|item| check_rule(&settings.rule, item));
        }
        _ => {}
    }
    Ok(())
}

/// Settings that could be set but not read back would keep the server from restarting.
fn check_saving(settings: Settings) {
    let plan = Plan::new(Params::DEFAULT, 0).expect("a plan");
    let live = Generation::new(plan, &Unlimited).expect("a small filter");
    let mut guarded = Guarded::new(Filter::new(live, None, Creation::Reserved));
    guarded.set_settings(settings);
    assert_eq!(super::chunks::reload(&guarded).settings(), settings);
}

fn check_rule(rule: &ItemRule, item: &[u8]) {
    let number = str::from_utf8(item).ok().and_then(|text| text.parse::<i128>().ok());
    if let (ItemFormat::Int, Some(number)) = (rule.format, number) {
        let is_valid = number.to_string().as_bytes() == item
            && (rule.min.unwrap_or(i128::MIN)..=rule.max.unwrap_or(i128::MAX)).contains(&number)
            && rule.maxlen.is_none_or(|maxlen| item.len() <= maxlen as usize);
        assert_eq!(rule.check(item).is_ok(), is_valid, "{number} under {rule:?}");
    }
}
