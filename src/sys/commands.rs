//! Registers commands, takes the server's calls, and parks callers.

use super::base::{OK, check, shield};
use super::context::Ctx;
use super::key::Keyspace;
use super::string::Str;
use cacheguard_core::protocol::commands::{Access, Arg, ArgKind, Spec};
use redis_module::raw;
use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::zeroed;
use std::ptr::{dangling_mut, null, null_mut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Argv = *mut *mut raw::RedisModuleString;

static PARKED: AtomicU64 = AtomicU64::new(0);

/// The server passes a command no data of ours, so each has a type of its own.
pub trait Command {
    /// Replies exactly once, or parks the caller. `argv` starts with the command's name.
    fn run<'c>(ctx: &'c Ctx, keys: &mut Keyspace<'c>, argv: &[Str]);
}

#[derive(Clone, Copy)]
pub struct Handler(unsafe extern "C" fn(*mut raw::RedisModuleCtx, Argv, c_int) -> c_int);

impl Handler {
    pub const fn of<C: Command>() -> Self {
        Self(handle::<C>)
    }
}

unsafe extern "C" fn handle<C: Command>(
    ctx: *mut raw::RedisModuleCtx,
    argv: Argv,
    argc: c_int,
) -> c_int {
    // SAFETY: the server calls with its own arguments; a `Str` is such a pointer.
    let (ctx, argv) =
        unsafe { (Ctx::new(ctx), std::slice::from_raw_parts(argv.cast::<Str>(), argc as usize)) };
    if shield(
        #[inline(always)]
        || C::run(&ctx, &mut Keyspace(&ctx), argv),
    )
    .is_none()
    {
        ctx.reply_error(&"ERR internal error in cacheguard: see the server's log");
    }
    OK
}

/// Parks the caller until [`Ctx::wake`] or the timeout; from 7.2, also until the key goes. Then
/// `wake` answers it, from the same arguments.
pub fn park(ctx: &Ctx, name: &Str, timeout_ms: u64, wake: Handler) {
    unsafe extern "C" fn left(_: *mut raw::RedisModuleCtx, _: *mut c_void) {
        PARKED.fetch_sub(1, Relaxed);
    }
    PARKED.fetch_add(1, Relaxed);
    let (wake, mut names, ms) = (Some(wake.0), [name.0], timeout_ms as i64);
    // The server tells of a caller's leaving only if it has private data.
    let (ctx, names, data) = (ctx.raw(), names.as_mut_ptr(), dangling_mut());
    let flags = raw::REDISMODULE_BLOCK_UNBLOCK_DELETED as c_int;
    // SAFETY: the context is live, the server retains the one name, and nothing reads the data.
    unsafe {
        match raw::RedisModule_BlockClientOnKeysWithFlags {
            Some(block) => block(ctx, wake, wake, Some(left), ms, names, 1, data, flags),
            None => {
                api!(RedisModule_BlockClientOnKeys)(ctx, wake, wake, Some(left), ms, names, 1, data)
            }
        };
    }
}

/// How many callers are parked.
pub fn parked() -> u64 {
    PARKED.load(Relaxed)
}

/// Registers each command under its name, and with `with_aliases` under its alias too.
pub fn register<'s>(
    ctx: &Ctx,
    commands: impl Iterator<Item = (&'s Spec, Handler)>,
    with_aliases: bool,
) -> Result<(), String> {
    // SAFETY: the context is live. Servers before 7.4 have no categories to add.
    let has_category = unsafe {
        raw::RedisModule_AddACLCategory
            .is_some_and(|add| add(ctx.raw(), c"cacheguard".as_ptr()) == OK)
    };
    for (spec, handler) in commands {
        for name in [spec.name].into_iter().chain(spec.alias.filter(|_| with_aliases)) {
            create(ctx, name, spec, handler)?;
            describe(ctx, name, spec, has_category)?;
        }
    }
    Ok(())
}

fn c_string(text: String) -> CString {
    CString::new(text).expect("our own words hold no NUL")
}

fn create(ctx: &Ctx, name: &CStr, spec: &Spec, handler: Handler) -> Result<(), String> {
    let access = match spec.access {
        Access::Read => "readonly",
        Access::Write => "write",
        Access::Allocate => "write deny-oom",
    };
    let flags = c_string(format!("{access}{}", if spec.fast { " fast" } else { "" }));
    let (first, last, step) = spec.keys().unwrap_or_default();
    // SAFETY: the context is that of the load, and the server copies the strings.
    let status = unsafe {
        api!(RedisModule_CreateCommand)(
            ctx.raw(),
            name.as_ptr(),
            Some(handler.0),
            flags.as_ptr(),
            first,
            last,
            step,
        )
    };
    check(status, || match spec.alias == Some(name) {
        true => format!(
            "bf-aliases is on, but the command {name:?} is taken: unload RedisBloom, or turn cacheguard.bf-aliases off"
        ),
        false => format!("the command {name:?} is taken"),
    })
}

/// Sets what COMMAND DOCS, COMMAND INFO and the ACL rules see.
fn describe(ctx: &Ctx, name: &CStr, spec: &Spec, has_category: bool) -> Result<(), String> {
    let (key_flags, rights) = match spec.access {
        Access::Read => (raw::REDISMODULE_CMD_KEY_RO, "read"),
        _ => (raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_UPDATE, "write"),
    };
    let speed = if spec.fast { "fast" } else { "slow" };
    let categories =
        c_string(format!("{rights} {speed}{}", if has_category { " cacheguard" } else { "" }));
    let version = raw::RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<raw::RedisModuleCommandKeySpec>(),
        sizeof_arg: size_of::<raw::RedisModuleCommandArg>(),
    };
    let mut lists = Vec::new();
    // SAFETY: zeroes are the API's empty fields and the ends of its lists. The server copies all
    // of it while `lists` is alive. Servers before 7.2 cannot set categories.
    let status = unsafe {
        let mut keys: [raw::RedisModuleCommandKeySpec; 2] = zeroed();
        if let Some((first, last, step)) = spec.keys() {
            keys[0].flags = (key_flags | raw::REDISMODULE_CMD_KEY_ACCESS).into();
            keys[0].begin_search_type =
                raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
            keys[0].bs.index.pos = first;
            keys[0].find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
            keys[0].fk.range.lastkey = if last < 0 { last } else { last - first };
            keys[0].fk.range.keystep = step;
        }
        let info = raw::RedisModuleCommandInfo {
            version: &version,
            summary: spec.summary.as_ptr(),
            complexity: if spec.fast {
                c"O(1)"
            } else {
                c"O(N), where N is the size of the arguments or the reply"
            }
            .as_ptr(),
            since: c"0.1.0".as_ptr(),
            arity: spec.arity(),
            key_specs: keys.as_mut_ptr(),
            args: arg_list(spec.args, &mut lists),
            ..zeroed()
        };
        let command = api!(RedisModule_GetCommand)(ctx.raw(), name.as_ptr());
        api!(RedisModule_SetCommandInfo)(command, &info)
            | raw::RedisModule_SetCommandACLCategories
                .map_or(OK, |set| set(command, categories.as_ptr()))
    };
    check(status, || format!("the server refused the description of {name:?}"))
}

/// The arguments as the API's list, which `lists` keeps alive.
fn arg_list(
    args: &[Arg],
    lists: &mut Vec<Vec<raw::RedisModuleCommandArg>>,
) -> *mut raw::RedisModuleCommandArg {
    if args.is_empty() {
        return null_mut();
    }
    // SAFETY: every field is a number or a pointer.
    let empty: raw::RedisModuleCommandArg = unsafe { zeroed() };
    let convert = |arg: &Arg| raw::RedisModuleCommandArg {
        name: arg.name.as_ptr(),
        type_: match arg.kind {
            ArgKind::Key => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY,
            ArgKind::Bytes => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING,
            ArgKind::Integer => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER,
            ArgKind::Double => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_DOUBLE,
            ArgKind::Token => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN,
            ArgKind::OneOf => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF,
            ArgKind::Block => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK,
        },
        key_spec_index: if arg.kind == ArgKind::Key { 0 } else { -1 },
        token: arg.token.map_or(null(), CStr::as_ptr),
        flags: (u32::from(arg.optional) * raw::REDISMODULE_CMD_ARG_OPTIONAL
            + u32::from(arg.multiple) * raw::REDISMODULE_CMD_ARG_MULTIPLE) as c_int,
        subargs: arg_list(arg.parts, lists),
        ..empty
    };
    let mut list: Vec<_> = args.iter().map(convert).chain([empty]).collect();
    let start = list.as_mut_ptr();
    lists.push(list);
    start
}
