"""What a store holds, and how: keys, records and chunks. Nothing else reads an object."""
