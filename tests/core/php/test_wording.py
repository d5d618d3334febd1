import time

import pytest

from cronward.core.php.wording import tone

FAILURES = """
The price list was not imported
Exchange rates not loading
Import aborted at step two
❌ Shop directory
No hay conexión con la tienda
    Could not open the price list
    Connection failed: php_network_getaddresses: getaddrinfo for db failed
    SQLSTATE[HY000] [2002] Connection refused
    [2026-03-01 04:00:01] ERROR: the rates are from yesterday
    <b>Error</b>: 1045<br>
    Error 500
    The feed answered HTTP 503
    Order 55 failed: 500
    Fetched 12 rows. Could not save them
    Syncing stock... can't reach the warehouse
    The import was not successful
    No database selected
    settings.ini not found
    Run this from the command line
    Usage: sync.php SHOP
    STOCK_API_ERROR
    {"success":false,"message":"later"}
    Verbindung zur Datenbank fehlgeschlagen
    Die Preisliste konnte nicht gelesen werden
    Impossible d'ouvrir le catalogue
    No se pudo leer el inventario
    Falha ao enviar o relatório
    Nie udało się pobrać kursów
    Ошибка загрузки цен
    读取价格表失败
"""
OTHERS = """
The price list was not modified
❌ No new orders to send, nothing to do
No update is needed
Error: la tarea ya en ejecución
    Nothing to do
    Sent 12, failed 0
    Sent 12, failed 2
    12 sent, 2 failed
    imported=40 failed=1 skipped=3
    Errors: 0
    0 errors
    Finished without errors
    No errors found
    No new orders found
    Pending orders not found
    No password reminders to send
    No update required
    Removed 7 failed jobs and the old error log
    Deleted 3 invalid sessions
    Skipped 3 rows that could not be parsed
    Error log rotated
    Missing thumbnails added
    Could not find any new orders
    Retrying failed payments
    Could not get the lock
    ERROR: another instance is already running
    Warning: could not read the cache
    Running scheduled command: '/usr/bin/php' 'artisan' queue:prune-failed > '/dev/null' 2>&1
    Wrote /var/log/shop/error_report.csv
    Mailed "Payment failed" to 4 customers
    12,failed,card declined
    {"success":true,"error":null,"failed":0}
    {"id":7,"status":"failed"}
    Import ohne Fehler beendet
    Enviados: 4, errores: 0
    Обработано 5, ошибок: 0
    成功 5 条 失败 0 条
"""


def lines(text):
    return [line.strip() for line in text.strip().split("\n")]


@pytest.mark.parametrize("line", lines(FAILURES))
def test_failure(line):
    assert tone(line) == "failure"


@pytest.mark.parametrize("line", lines(OTHERS))
def test_no_failure(line):
    assert tone(line) != "failure"


@pytest.mark.parametrize("unit", ["a", "a-", "[a] ", "<a ", "no ", "1 ", "'", ",a", "only ", "\t", "[]", "- "])
def test_long_line_is_judged_quickly(unit):
    tone("Loads the patterns")
    started = time.process_time()
    tone(unit * 100_000)
    assert time.process_time() - started < 1
