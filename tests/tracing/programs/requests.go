// A goroutine for each request, whose stack has to grow. One of them sleeps.
package main

import "time"

//go:noinline
func descend(depth int) int {
	var frame [64]int
	if depth > 0 {
		frame[depth%64] = descend(depth - 1)
	}
	return frame[1] + 1
}

//go:noinline
func handle(number int) int {
	if number == 70 {
		time.Sleep(400 * time.Millisecond)
	}
	return descend(40)
}

func main() {
	done := make(chan int)
	for number := 0; number < 100; number++ {
		go func(own int) { done <- handle(own) }(number)
		<-done
	}
}
