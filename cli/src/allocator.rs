//! Sets up the C library's allocator for batches: large buffers that one thread fills and another frees.

/// By default each thread keeps a heap of its own and large buffers go back to the kernel at once, which takes half as
/// much memory again and costs a page fault for every 4 KB.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "`mallopt` has no safe wrapper")]
pub fn tune() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as i32;
    for (option, value) in
        [(libc::M_ARENA_MAX, cores), (libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 64 << 20)]
    {
        // SAFETY: it takes plain integers, and no other thread has started yet.
        unsafe { libc::mallopt(option, value) };
    }
}

#[cfg(not(target_env = "gnu"))]
pub fn tune() {}
