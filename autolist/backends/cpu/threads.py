"""The function that deals a loop's iterations out to threads, in LLVM's text.

The caller starts alone, and calls in others only once the clock shows that enough work is left.
They are new threads and not those of XLA's pool, in which the caller may be the only one free.
It waits for the iterations and not for the threads, as on a busy machine one may start very late.
"""

from __future__ import annotations

import ctypes
import os
import time

from autolist.backends.codegen.scalar.text import SHARE

#: What it needs from the C library.
SYMBOLS = "pthread_create pthread_detach clock_gettime sched_yield malloc free".split()
SYMBOLS += "pthread_attr_init", "pthread_attr_destroy"
_MOST = 64
#: The nanoseconds of work that are worth one more thread.
_WORTHWHILE = 150_000
#: Small chunks even out iterations of different lengths.
_CHUNKS_A_THREAD = 32


def available() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    return min(len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, _MOST)


#: Linux tends to queue a new thread behind the one that started it, even with another CPU idle.
_MOVE_AWAY = """
declare i32 @sched_getcpu()
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @pthread_attr_setaffinity_np(ptr, i64, ptr)

define internal void @move_away(ptr %attributes) {
  %cpus = alloca [128 x i8], align 8
  %error = call i32 @sched_getaffinity(i32 0, i64 128, ptr %cpus)
  %cpu = call i32 @sched_getcpu()
  %has_read = icmp eq i32 %error, 0
  %is_listed = icmp ult i32 %cpu, 1024
  %is_known = and i1 %has_read, %is_listed
  br i1 %is_known, label %move, label %done
move:
  %byte = lshr i32 %cpu, 3
  %place = getelementptr i8, ptr %cpus, i32 %byte
  %flags = load i8, ptr %place
  %low = trunc i32 %cpu to i8
  %bit = and i8 %low, 7
  %own = shl i8 1, %bit
  %rest = xor i8 %own, -1
  %others = and i8 %flags, %rest
  store i8 %others, ptr %place
  call i32 @pthread_attr_setaffinity_np(ptr %attributes, i64 128, ptr %cpus)
  br label %done
done:
  ret void
}"""
_STAY = "define internal void @move_away(ptr %attributes) { ret void }"


def text() -> str:
    has_affinity = hasattr(ctypes.CDLL(None), "pthread_attr_setaffinity_np")
    return f"""
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(i64)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @clock_gettime(i32, ptr)
declare i32 @sched_yield()
declare ptr @malloc(i64)
declare void @free(ptr)
declare i64 @llvm.smin.i64(i64, i64)
{_MOVE_AWAY if has_affinity else _STAY}

; The next iteration, the next thread's number, the task, its context, the count, a chunk's size,
; the iterations that have ended, and the threads that may still look at all this.
%Job = type {{i64, i64, ptr, ptr, i64, i64, i64, i64}}

define internal double @now() {{
  %time = alloca {{i64, i64}}
  call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time)
  %both = load {{i64, i64}}, ptr %time
  %seconds = extractvalue {{i64, i64}} %both, 0
  %rest = extractvalue {{i64, i64}} %both, 1
  %scaled = mul i64 %seconds, 1000000000
  %total = add i64 %scaled, %rest
  %nanoseconds = sitofp i64 %total to double
  ret double %nanoseconds
}}

; Runs the next chunk, if there is one, and gives the number of iterations after it.
define internal i64 @run_chunk(ptr %job, i64 %thread) noinline {{
  %fixed = getelementptr %Job, ptr %job, i32 0, i32 2
  %fields = load {{ptr, ptr, i64, i64}}, ptr %fixed
  %task = extractvalue {{ptr, ptr, i64, i64}} %fields, 0
  %context = extractvalue {{ptr, ptr, i64, i64}} %fields, 1
  %count = extractvalue {{ptr, ptr, i64, i64}} %fields, 2
  %size = extractvalue {{ptr, ptr, i64, i64}} %fields, 3
  %begin = atomicrmw add ptr %job, i64 %size monotonic
  %limit = add i64 %begin, %size
  %end = call i64 @llvm.smin.i64(i64 %limit, i64 %count)
  %is_any = icmp slt i64 %begin, %end
  br i1 %is_any, label %run, label %done
run:
  call void %task(ptr %context, i64 %begin, i64 %end, i64 %thread)
  %ended = getelementptr %Job, ptr %job, i32 0, i32 6
  %done_here = sub i64 %end, %begin
  atomicrmw add ptr %ended, i64 %done_here release
  br label %done
done:
  %left = sub i64 %count, %end
  ret i64 %left
}}

define internal void @work(ptr %job, i64 %thread) {{
  br label %next
next:
  %left = call i64 @run_chunk(ptr %job, i64 %thread)
  %is_done = icmp eq i64 %left, 0
  br i1 %is_done, label %done, label %next
done:
  ret void
}}

; The last to let go of the job frees it.
define internal void @release(ptr %job) noinline {{
  %holders = getelementptr %Job, ptr %job, i32 0, i32 7
  %before = atomicrmw sub ptr %holders, i64 1 acq_rel
  %is_last = icmp eq i64 %before, 1
  br i1 %is_last, label %last, label %done
last:
  call void @free(ptr %job)
  br label %done
done:
  ret void
}}

define internal ptr @help(ptr %job) {{
  %numbers = getelementptr %Job, ptr %job, i32 0, i32 1
  %thread = atomicrmw add ptr %numbers, i64 1 monotonic
  call void @work(ptr %job, i64 %thread)
  call void @release(ptr %job)
  ret ptr null
}}

; If a thread cannot be started, the rest do its share.
define internal void @call_in(ptr %job, i64 %helpers) noinline {{
entry:
  %handle = alloca i64
  %attributes = alloca [128 x i8], align 16
  call i32 @pthread_attr_init(ptr %attributes)
  call void @move_away(ptr %attributes)
  %holders = getelementptr %Job, ptr %job, i32 0, i32 7
  br label %start
start:
  %count = phi i64 [0, %entry], [%more, %started]
  atomicrmw add ptr %holders, i64 1 monotonic
  %error = call i32 @pthread_create(ptr %handle, ptr %attributes, ptr @help, ptr %job)
  %has_started = icmp eq i32 %error, 0
  br i1 %has_started, label %started, label %failed
started:
  %thread = load i64, ptr %handle
  call i32 @pthread_detach(i64 %thread)
  %more = add i64 %count, 1
  %is_wanted = icmp slt i64 %more, %helpers
  br i1 %is_wanted, label %start, label %done
failed:
  atomicrmw sub ptr %holders, i64 1 monotonic
  br label %done
done:
  call i32 @pthread_attr_destroy(ptr %attributes)
  ret void
}}

define void {SHARE}(ptr %task, ptr %context, i64 %count, i64 %threads) nounwind {{
  %job = call ptr @malloc(i64 64)
  %has_memory = icmp ne ptr %job, null
  br i1 %has_memory, label %prepare, label %undivided
undivided:
  call void %task(ptr %context, i64 0, i64 %count, i64 0)
  ret void
prepare:
  %chunks = mul i64 %threads, {_CHUNKS_A_THREAD}
  %whole = sdiv i64 %count, %chunks
  %size = add i64 %whole, 1
  %with_task = insertvalue %Job {{i64 0, i64 1, ptr null, ptr null, i64 0, i64 0, i64 0, i64 1}},
    ptr %task, 2
  %with_context = insertvalue %Job %with_task, ptr %context, 3
  %with_count = insertvalue %Job %with_context, i64 %count, 4
  %filled = insertvalue %Job %with_count, i64 %size, 5
  store %Job %filled, ptr %job
  %start = call double @now()
  br label %alone
alone:
  %left = call i64 @run_chunk(ptr %job, i64 0)
  %is_done = icmp eq i64 %left, 0
  br i1 %is_done, label %done, label %estimate
estimate:
  %time = call double @now()
  %elapsed = fsub double %time, %start
  %finished = sub i64 %count, %left
  %behind = sitofp i64 %finished to double
  %ahead = sitofp i64 %left to double
  %each = fdiv double %elapsed, %behind
  %remaining = fmul double %each, %ahead
  %shares = fdiv double %remaining, {_WORTHWHILE}.0
  %is_enough = fcmp oge double %shares, 1.0
  br i1 %is_enough, label %together, label %alone
together:
  %useful = fptosi double %shares to i64
  %others = sub i64 %threads, 1
  %helpers = call i64 @llvm.smin.i64(i64 %useful, i64 %others)
  call void @call_in(ptr %job, i64 %helpers)
  call void @work(ptr %job, i64 0)
  %ended = getelementptr %Job, ptr %job, i32 0, i32 6
  br label %wait
wait:
  %so_far = load atomic i64, ptr %ended acquire, align 8
  %is_over = icmp eq i64 %so_far, %count
  br i1 %is_over, label %done, label %give_way
give_way:
  call i32 @sched_yield()
  br label %wait
done:
  call void @release(ptr %job)
  ret void
}}
"""
