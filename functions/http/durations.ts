const MINUTE = 60;
const HOUR = 3600;
const DAY = 24 * HOUR;

/** In the words and steps of `docker ps`. */
export function humanDuration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 1) return 'Less than a second';
  if (seconds < MINUTE) return seconds === 1 ? '1 second' : `${seconds} seconds`;
  if (seconds < HOUR) return seconds < 2 * MINUTE ? 'About a minute' : `${Math.floor(seconds / MINUTE)} minutes`;
  const hours = Math.round(seconds / HOUR);
  if (hours < 48) return hours === 1 ? 'About an hour' : `${hours} hours`;
  const days = Math.floor(hours / 24);
  if (days < 14) return `${days} days`;
  if (days < 60) return `${Math.floor(days / 7)} weeks`;
  return days < 730 ? `${Math.floor(days / 30)} months` : `${Math.floor(seconds / DAY / 365)} years`;
}
