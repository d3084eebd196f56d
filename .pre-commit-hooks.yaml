- id: kernrepro-lint
  name: kernrepro lint
  description: Find mistakes in reproducers' headers, in kernrepro-xfail.toml and in the matrix.
  entry: kernrepro lint
  language: python
  files: (\.py|(matrix|kernrepro)\.ya?ml|xfail\.toml)$
  # The matrix says which scripts are reproducers, and an edit of it can break any of them.
  pass_filenames: false
