import '@xterm/xterm/css/xterm.css';
import { FitAddon } from '@xterm/addon-fit';
import { Terminal } from '@xterm/xterm';
import { exec } from './exec.ts';

const SCROLLBACK_LINES = 5000;
/** Each new size is a call to the node. */
const SETTLE_MS = 200;
const LEAST_CONTRAST = 4.5;

export interface Screen {
  run(task: string, words: string[], signal: AbortSignal): Promise<number | null>;
  dispose(): void;
}

/** Fills the element, in its font and colours. Shift+Tab is left to the browser, as the keyboard's way out. */
export function openScreen(element: HTMLElement): Screen {
  const style = getComputedStyle(element);
  const terminal = new Terminal({
    fontFamily: style.fontFamily,
    fontSize: Number.parseFloat(style.fontSize),
    theme: { background: style.backgroundColor, foreground: style.color, cursor: style.color },
    minimumContrastRatio: LEAST_CONTRAST,
    scrollback: SCROLLBACK_LINES,
    screenReaderMode: true,
  });
  const fitter = new FitAddon();
  terminal.loadAddon(fitter);
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === 'Tab' && shiftKey));
  terminal.open(element);
  fitter.fit();
  let timer: ReturnType<typeof setTimeout>;
  const observer = new ResizeObserver(() => {
    clearTimeout(timer);
    timer = setTimeout(() => fitter.fit(), SETTLE_MS);
  });
  observer.observe(element);
  terminal.focus();
  return {
    run: (task, words, signal) => exec(task, words, terminal, signal),
    dispose() {
      clearTimeout(timer);
      observer.disconnect();
      terminal.dispose();
    },
  };
}
