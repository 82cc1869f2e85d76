"""The function that deals a loop's iterations out to threads, in LLVM's text.

The caller starts alone, and calls in others only once the clock shows that enough work is left.
They are new threads and not those of XLA's pool, in which the caller may be the only one free.
"""

from __future__ import annotations

import os
import time

from autolist.backends.cpu.scalar.text import SHARE

#: What it needs from the C library.
SYMBOLS = "pthread_create", "pthread_join", "clock_gettime"
_MOST = 64
#: The nanoseconds of work that are worth one more thread.
_WORTHWHILE = 150_000
#: Small chunks even out iterations of different lengths.
_CHUNKS_A_THREAD = 32


def available() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    return min(len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, _MOST)


def text() -> str:
    return f"""
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @clock_gettime(i32, ptr)
declare i64 @llvm.smin.i64(i64, i64)

; The next iteration, the next thread's number, the task, its context, the count, a chunk's size.
%Job = type {{i64, i64, ptr, ptr, i64, i64}}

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
  br label %done
done:
  %left = sub i64 %count, %end
  ret i64 %left
}}

define internal ptr @work(ptr %job) noinline {{
  %numbers = getelementptr %Job, ptr %job, i32 0, i32 1
  %thread = atomicrmw add ptr %numbers, i64 1 monotonic
  br label %next
next:
  %left = call i64 @run_chunk(ptr %job, i64 %thread)
  %is_done = icmp eq i64 %left, 0
  br i1 %is_done, label %done, label %next
done:
  ret ptr null
}}

; Works beside up to `%helpers` new threads. If one cannot be started, the rest do its share.
define internal void @work_with(ptr %job, i64 %helpers) noinline {{
  %handle = alloca i64
  %is_wanted = icmp sgt i64 %helpers, 0
  br i1 %is_wanted, label %start, label %last
start:
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @work, ptr %job)
  %has_started = icmp eq i32 %error, 0
  br i1 %has_started, label %started, label %last
started:
  %others = sub i64 %helpers, 1
  call void @work_with(ptr %job, i64 %others)
  %thread = load i64, ptr %handle
  call i32 @pthread_join(i64 %thread, ptr null)
  ret void
last:
  call ptr @work(ptr %job)
  ret void
}}

define void {SHARE}(ptr %task, ptr %context, i64 %count, i64 %threads) nounwind {{
  %job = alloca %Job
  %chunks = mul i64 %threads, {_CHUNKS_A_THREAD}
  %whole = sdiv i64 %count, %chunks
  %size = add i64 %whole, 1
  %with_task = insertvalue %Job zeroinitializer, ptr %task, 2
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
  call void @work_with(ptr %job, i64 %helpers)
  ret void
done:
  ret void
}}
"""
