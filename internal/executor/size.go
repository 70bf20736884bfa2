package executor

// Size is the CPU and memory that a job is given. Zero means that none is set aside or capped.
type Size struct {
	MilliCPU    int64
	MemoryBytes int64
}

// Sized is a Placement whose job has a size.
type Sized interface {
	// Size makes no call. Only Wait's goroutine may call it.
	Size() Size
}

// SizeOf is zero for a placement that is not Sized.
func SizeOf(placement Placement) Size {
	if sized, ok := placement.(Sized); ok {
		return sized.Size()
	}
	return Size{}
}
