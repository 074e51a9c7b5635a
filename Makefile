PYTHON ?= python3
BIN := .venv/bin

.PHONY: types
# mypy and editors do not follow setuptools' package mapping, so they get the installed layout as links.
types:
	@mkdir -p build/source/ode
	@find build/source/ode -maxdepth 1 -xtype l -delete
	@for path in ode/* agents codecs tables; do ln -sfn ../../../$$path build/source/ode/; done
	cd build/source && ../../$(BIN)/mypy --config-file ../../pyproject.toml
