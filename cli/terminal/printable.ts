import { stripVTControlCharacters } from 'node:util';

/** Much of this comes from containers and nodes, and must not drive the terminal. */
export const printable = (text: string): string => stripVTControlCharacters(text).replace(/\p{Cc}/gu, ' ');
