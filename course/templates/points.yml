# Shows the points of every week on the page of each run. They are feedback, not the grade.
name: Points
on: [push, workflow_dispatch]

permissions:
  contents: read

concurrency:
  group: points-${{ github.ref }}
  cancel-in-progress: true

jobs:
  points:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - name: Install Rust
        run: rustup toolchain install @RUST@ --profile minimal
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: ${{ runner.os }}-@RUST@-${{ hashFiles('Cargo.lock') }}
      - name: Count the points
        env:
          RUSTUP_TOOLCHAIN: "@RUST@"
        # Failing tests only cost points. The job fails if the code does not compile.
        run: |
          status=0
          cargo course status >"$RUNNER_TEMP/points.txt" 2>&1 || status=$?
          cat "$RUNNER_TEMP/points.txt"
          sed 's/^/    /' "$RUNNER_TEMP/points.txt" >>"$GITHUB_STEP_SUMMARY"
          exit "$status"
