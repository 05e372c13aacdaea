import { type Logger, messageOf } from '../../core/util/log.ts';
import { LOG_LEVELS, type LogLevel } from '../options/options.ts';

/** One plain line for each entry, for a person at a terminal. */
export function terminalLog(least: LogLevel, write: (line: string) => void): Logger {
  const at =
    (level: LogLevel): Logger['info'] =>
    (fields, message) => {
      if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(least)) return;
      const details = Object.entries(fields)
        .filter(([, value]) => value !== undefined)
        .map(([name, value]) => `${name}=${JSON.stringify(value instanceof Error ? messageOf(value) : value)}`);
      write([`${level}: ${message}`, ...details].join(' '));
    };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
