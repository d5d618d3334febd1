<?php

declare(strict_types=1);

namespace Cronward\Tasks\WordPress;

/** The queries of one hook's run that failed. WordPress only logs them, and the hook goes on as if all were well. */
final class FailedQueries
{
    private const MOST_SHOWN = 10;
    // Plugins provoke these on purpose, to take a lock or to install themselves, or else they try again.
    private const ROUTINE = "~^Duplicate |already exists|^Multiple primary key|^Can't DROP|try restarting transaction~";

    private int $counted;
    private bool $isSuppressed = false;
    private ?string $cause = null;
    /** @var list<string> */
    private array $lines = [];

    public function __construct()
    {
        $this->counted = count($GLOBALS['EZSQL_ERROR'] ?? []);
    }

    /** WordPress lists an error even if the code had suppressed it, so that is noted as each query begins. */
    public function beforeQuery(): void
    {
        $this->collect();
        $this->isSuppressed = (bool) $GLOBALS['wpdb']->suppress_errors;
    }

    /** @return array<string, ?string> */
    public function endFields(): array
    {
        $this->collect();
        return ['error' => $this->cause, 'output' => implode('', $this->lines) ?: null];
    }

    private function collect(): void
    {
        for ($errors = $GLOBALS['EZSQL_ERROR'] ?? []; isset($errors[$this->counted]); $this->counted++) {
            $message = (string) $errors[$this->counted]['error_str'];
            if (!$this->isSuppressed && !preg_match(self::ROUTINE, $message)) {
                $this->cause ??= "WordPress database error: $message";
            }
            if (count($this->lines) < self::MOST_SHOWN) {
                $this->lines[] = "WordPress database error: $message\n";
            }
        }
    }
}
