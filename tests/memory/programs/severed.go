// Follows a link that another goroutine has cut.
package main

type node struct {
	next  *node
	value int
}

//go:noinline
func cut(list *node) {
	list.next = nil /* severs */
}

func main() {
	list := &node{next: &node{value: 2}}
	done := make(chan bool)
	go func() {
		cut(list)
		done <- true
	}()
	<-done
	println(list.next.value)
}
