// Every call of work() runs the same instructions, under a stack that its caller's name tells.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
)

var sink, rounds int

//go:noinline
func work() {
	for i := 0; i < rounds; i++ {
		sink += i
	}
}

//go:noinline
func descend(depth int) {
	var room [1000]byte
	room[depth] = 1
	if depth > 0 {
		descend(depth - 1)
	} else {
		work()
	}
	sink += int(room[depth/2])
}

// Its stack grows, and the collector shrinks it again.
//
//go:noinline
func grower() {
	descend(200)
	// With more threads, the collector spins for as long as the machine is busy.
	if runtime.GOMAXPROCS(0) == 1 || len(os.Args) > 2 {
		runtime.GC()
		runtime.GC()
	}
	work()
}

//go:noinline
func parker(in, out chan int) {
	for i := 0; i < 5; i++ {
		<-in
		work()
		out <- i
		runtime.Gosched()
	}
}

//go:noinline
func thrower() {
	work()
	panic("expected")
}

//go:noinline
func catcher() {
	defer func() { recover() }()
	thrower()
}

//go:noinline
func quitter() {
	work()
	runtime.Goexit()
}

// The signal is the one with which the runtime preempts.
//
//go:noinline
func preempted() {
	for i := 0; i < 3; i++ {
		syscall.Kill(os.Getpid(), syscall.SIGURG)
		work()
	}
}

//go:noinline
func bystander() { work() }

func main() {
	rounds, _ = strconv.Atoi(os.Args[1])
	var group sync.WaitGroup
	start := func(body func()) {
		group.Add(1)
		go func() {
			defer group.Done()
			body()
			bystander()
		}()
	}
	const ring = 4
	var links [ring]chan int
	for i := range links {
		links[i] = make(chan int, 1)
	}
	for i := range links {
		in, out := links[i], links[(i+1)%ring]
		start(quitter)
		start(func() { parker(in, out) })
		start(grower)
		start(catcher)
		start(preempted)
	}
	links[0] <- 0
	group.Wait()
	start(bystander)
	group.Wait()
	// A goroutine that ends while locked takes its thread with it.
	start(runtime.LockOSThread)
	group.Wait()
	start(runtime.LockOSThread)
	group.Wait()
}
