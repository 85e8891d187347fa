// Calls of handle that overlap, grow their stacks, sleep and change threads.
package main

import (
	"runtime"
	"sync"
	"time"
)

//go:noinline
func descend(depth int) int {
	var frame [64]int
	if frame[depth%64] = depth; depth == 0 {
		return 0
	}
	return descend(depth-1) + frame[depth%64]
}

//go:noinline
func handle(n int) {
	descend(40 * n)
	for i := 0; i < 3; i++ {
		runtime.Gosched()
	}
	time.Sleep(20 * time.Millisecond)
}

func main() {
	var calls sync.WaitGroup
	for n := 0; n < 6; n++ {
		calls.Add(1)
		go func(n int) {
			handle(n)
			calls.Done()
		}(n)
	}
	calls.Wait()
}
