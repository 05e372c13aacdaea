import './late.css';
import { h } from 'preact';

export const Late = () => h('p', { class: 'late' }, 'Loaded late');
