//! A memory barrier that one thread runs on all the others, so that they need none of their own.

cfg_select! {
    all(target_os = "linux", not(ratesluice_loom)) => {
        use libc::{c_int, c_uint};

        fn membarrier(command: c_int) -> bool {
            // SAFETY: the call takes only numbers, and changes no memory.
            unsafe { libc::syscall(libc::SYS_membarrier, command, 0 as c_uint, 0 as c_int) == 0 }
        }

        pub(super) fn register() -> bool {
            static REGISTERED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
                membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && on_all_threads()
            });
            *REGISTERED
        }

        pub(super) fn on_all_threads() -> bool {
            membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
        }
    }
    _ => {
        pub(super) fn register() -> bool {
            false
        }

        pub(super) fn on_all_threads() -> bool {
            false
        }
    }
}
