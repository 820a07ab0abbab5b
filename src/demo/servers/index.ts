export { startHome } from './home.ts';
export { startShop } from './shop.ts';
