"""Uses a served repository's page in Chromium, and prints what its Copy button put on the clipboard."""

import shutil
import sys

from selenium import webdriver
from selenium.webdriver.common.by import By

QUIET = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"


def check(browser):
    """No markup from a package became an element, nothing was blocked, and a phone need not scroll sideways."""
    assert "<img src=x" in browser.find_element(By.TAG_NAME, "main").text
    assert not browser.find_elements(By.CSS_SELECTOR, "main img, main script") and browser.title != "ran"
    assert not [line for line in browser.get_log("browser") if "favicon" not in line["message"]]
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
for flag in f"--headless --no-sandbox --disable-gpu --window-size=500,900 {QUIET}".split():
    options.add_argument(flag)
options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
    browser.get(sys.argv[1])
    check(browser)
    button = browser.find_element(By.CSS_SELECTOR, ".command button")
    button.click()
    assert button.get_attribute("textContent") != "Press Ctrl-C"
    browser.set_permissions("clipboard-read", "granted")
    print(browser.execute_async_script("navigator.clipboard.readText().then(arguments[0])"))

    browser.find_element(By.LINK_TEXT, "0.9.0").click()
    assert "Yanked." in browser.find_element(By.TAG_NAME, "main").text
    browser.back()
    browser.find_element(By.LINK_TEXT, "Report").click()
    assert "Accuracy margins" in browser.find_element(By.TAG_NAME, "main").text
    check(browser)
