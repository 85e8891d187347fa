// Go calls C, which sleeps and then calls Go, which spins.
package main

/*
#include <unistd.h>
extern long called(long);
static __attribute__((noipa, unused)) long relay(long rounds) { return usleep(50000) + called(rounds); }
*/
import "C"

//go:noinline
func spin(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += i ^ sum
	}
	return sum
}

//export called
func called(rounds C.long) C.long {
	return C.long(spin(int(rounds)))
}

func main() {
	C.relay(300_000_000)
}
