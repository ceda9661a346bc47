//! Registers the table of commands, and takes the server's calls.

use super::{Ctx, OK, Str, check, shield};
use crate::host::{execute, guard_commands};
use cacheguard_core::protocol::Error;
use cacheguard_core::protocol::commands::{Access, Arg, ArgKind, Spec, TABLE};
use redis_module::raw;
use std::ffi::{CStr, CString, c_int};
use std::mem::zeroed;
use std::ptr::{null, null_mut};

type Argv = *mut *mut raw::RedisModuleString;
type Handler = unsafe extern "C" fn(*mut raw::RedisModuleCtx, Argv, c_int) -> c_int;

/// The server passes a handler no data of ours, so each command has a function of its own.
const HANDLERS: [Handler; TABLE.len()] = {
    macro_rules! handlers {
        ($($index:literal)*) => { [$(handle::<$index>),*] };
    }
    handlers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26)
};

unsafe extern "C" fn handle<const INDEX: usize>(
    ctx: *mut raw::RedisModuleCtx,
    argv: Argv,
    argc: c_int,
) -> c_int {
    // SAFETY: the server calls with its own arguments.
    unsafe {
        run(
            ctx,
            argv,
            argc,
            #[inline(always)]
            |ctx, argv| execute(const { TABLE[INDEX].command }, ctx, argv),
        )
    }
}

/// For a parked GUARD.GET, with its arguments, when its key is signalled or its time is up.
pub unsafe extern "C" fn wake(ctx: *mut raw::RedisModuleCtx, argv: Argv, argc: c_int) -> c_int {
    // SAFETY: as for `handle`.
    unsafe { run(ctx, argv, argc, guard_commands::wake) }
}

#[cfg(feature = "panic-probe")]
unsafe extern "C" fn panic_probe(ctx: *mut raw::RedisModuleCtx, argv: Argv, argc: c_int) -> c_int {
    // SAFETY: as for `handle`.
    unsafe { run(ctx, argv, argc, |_, _| panic!("PBF.PANIC was called")) }
}

/// # Safety
/// The first three arguments are those of a call from the server.
#[inline(always)]
unsafe fn run(
    ctx: *mut raw::RedisModuleCtx,
    argv: Argv,
    argc: c_int,
    command: impl FnOnce(&Ctx, &[Str]) -> Result<(), Error>,
) -> c_int {
    // SAFETY: the caller's promise; a `Str` is such a pointer.
    let (ctx, argv) =
        unsafe { (Ctx::new(ctx), std::slice::from_raw_parts(argv.cast::<Str>(), argc as usize)) };
    if let Err(error) = shield(|| command(&ctx, argv)).unwrap_or(Err(Error::Panic)) {
        ctx.reply_with_error(&error);
    }
    OK
}

pub fn register(ctx: &Ctx, with_aliases: bool) -> Result<(), String> {
    // SAFETY: the context is that of the load. Servers before 7.4 have no categories to add.
    let has_category = unsafe {
        raw::RedisModule_AddACLCategory
            .is_some_and(|add| add(ctx.raw(), c"cacheguard".as_ptr()) == OK)
    };
    for (spec, handler) in TABLE.iter().zip(HANDLERS) {
        for name in [spec.name].into_iter().chain(spec.alias.filter(|_| with_aliases)) {
            create(ctx, name, spec, handler)?;
            describe(ctx, name, spec, has_category)?;
        }
    }
    #[cfg(feature = "panic-probe")]
    create(ctx, c"pbf.panic", cacheguard_core::protocol::Command::Card.spec(), panic_probe)?;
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
    // SAFETY: the context is that of the load, and the server copies the strings.
    let status = unsafe {
        api!(RedisModule_CreateCommand)(
            ctx.raw(),
            name.as_ptr(),
            Some(handler),
            flags.as_ptr(),
            1,
            spec.last_key(),
            key_step(spec),
        )
    };
    check(status, || match spec.alias == Some(name) {
        true => format!(
            "bf-aliases is on, but the command {name:?} is taken: unload RedisBloom, or turn cacheguard.bf-aliases off"
        ),
        false => format!("the command {name:?} is taken"),
    })
}

/// One range that steps over the item finds both keys. Two specs could give them separate rights,
/// but would make cluster clients ask the server for the keys of every call.
fn key_step(spec: &Spec) -> c_int {
    (spec.last_key() - 1).max(1)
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
        keys[0].flags = (key_flags | raw::REDISMODULE_CMD_KEY_ACCESS).into();
        keys[0].begin_search_type =
            raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
        keys[0].bs.index.pos = 1;
        keys[0].find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
        keys[0].fk.range.lastkey = spec.last_key() - 1;
        keys[0].fk.range.keystep = key_step(spec);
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
