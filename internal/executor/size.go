package executor

// Size is the CPU and memory that a job is given. Zero means that none is set aside or capped.
type Size struct {
	MilliCPU    int64
	MemoryBytes int64
	// BuildRequests is the part that is set aside for the build container, in which the job's peaks are measured. A mere limit is not.
	BuildRequests Requests
}

// Requests are the CPU and memory that are set aside for a container or a pod.
type Requests struct {
	MilliCPU    int64
	MemoryBytes int64
}

// Sized is a Placement whose job has a size.
type Sized interface {
	// Size returns the job's size. It does no I/O, and only Wait's goroutine may call it.
	Size() Size
}

// SizeOf returns a placement's size, or zero if it is not Sized.
func SizeOf(placement Placement) Size {
	if sized, ok := placement.(Sized); ok {
		return sized.Size()
	}
	return Size{}
}
