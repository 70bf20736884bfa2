package job

import "encoding/json"

// EntrypointAdvice is for a job whose image's entrypoint did not start the agent.
const EntrypointAdvice = "An entrypoint must run the shell that it is given as arguments, or become one that reads its input; " +
	"`entrypoint: [\"\"]` does without the image's"

// Process is an entrypoint that the agent replaces itself with.
// It travels in a file, since all who may inspect a container can read its command and environment.
type Process struct {
	Args []string
	// Env is added to the container's environment.
	Env map[string]string
}

// NewProcess returns a process with those variables, less any that would keep a program from starting.
func NewProcess(args []string, variables []Variable, tempDir string) Process {
	process := Process{Args: args, Env: map[string]string{}}
	for _, variable := range variables {
		value := variable.Exported(tempDir)
		if CanBeInEnvironment(variable.Key, value) {
			process.Env[variable.Key] = value
		}
	}
	return process
}

// Encode returns the process as its file holds it.
func (p Process) Encode() []byte {
	encoded, _ := json.Marshal(p)
	return encoded
}

// DecodeProcess reads what Encode wrote.
func DecodeProcess(encoded []byte) (process Process, err error) {
	err = json.Unmarshal(encoded, &process)
	return process, err
}
