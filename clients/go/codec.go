package cacheguard

import "encoding/json"

// Codec turns a row into the bytes of a cached value, and back. The bytes are held in a string,
// as go-redis reads them.
type Codec[V any] interface {
	Encode(row V) (string, error)
	Decode(value string) (V, error)
}

// JSON stores rows with encoding/json.
type JSON[V any] struct{}

func (JSON[V]) Encode(row V) (string, error) {
	value, err := json.Marshal(row)
	return string(value), err
}

func (JSON[V]) Decode(value string) (row V, err error) {
	err = json.Unmarshal([]byte(value), &row)
	return row, err
}

// Raw stores text or bytes as they are.
type Raw[V ~string | ~[]byte] struct{}

func (Raw[V]) Encode(row V) (string, error)   { return string(row), nil }
func (Raw[V]) Decode(value string) (V, error) { return V(value), nil }
