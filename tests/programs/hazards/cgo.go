// Calls malloc from goroutines, whose stacks and signals are the Go runtime's own.
package main

// #include <stdlib.h>
import "C"
import (
	"fmt"
	"sync"
)

func main() {
	var group sync.WaitGroup
	for worker := 0; worker < 4; worker++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for i := 0; i < 200000; i++ {
				C.free(C.malloc(100))
			}
		}()
	}
	group.Wait()
	C.free(C.malloc(54321))
	fmt.Println("done")
}
