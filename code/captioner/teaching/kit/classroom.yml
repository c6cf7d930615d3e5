# GitHub Classroom runs this at every push, and shows the points.
name: Autograding Tests
on: [push, repository_dispatch, workflow_dispatch]
permissions:
  checks: write
  actions: read
  contents: read
jobs:
  run-autograding-tests:
    runs-on: ubuntu-latest
    if: github.actor != 'github-classroom[bot]'
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
          cache: pip
      - run: pip install -r requirements.txt
{% for part, title in scored.items() %}
      - name: "{{ title }}"
        id: {{ part }}
        uses: classroom-resources/autograding-command-grader@v1
        with:
          test-name: "{{ title }}"
          command: python -m pytest -q 'hw4_test.py::test_part[{{ part }}]'
          timeout: 3
          max-score: {{ scheme.points[part] }}
{% endfor %}
      - name: Autograding Reporter
        uses: classroom-resources/autograding-grading-reporter@v1
        env:
{% for part in scored %}
          {{ part | upper }}_RESULTS: "{{ '${{' }} steps.{{ part }}.outputs.result {{ '}}' }}"
{% endfor %}
        with:
          runners: {{ scored | join(",") }}
