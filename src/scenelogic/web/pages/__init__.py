"""The pages, in the order of the navigation bar. Each declares its fields, and calls the public API in its actions."""

from scenelogic.web.pages import ask, batch, build, check, draw, find, open_file, plan, predict

PAGES = {module.PAGE.name: module.PAGE for module in (ask, find, check, batch, draw, build, plan, predict, open_file)}
